"""scd_alter. A restore brings back rows, and leaves the settings as they are today."""

from datetime import timedelta

from life.dimension import DERIVED, GRAINS
from life.model import ANY, TYPE0
from life.registry import step
from life.sql import call
from life.steps.prunes import prune_at


def has_history(life):
    return life.dimension.has_history


def alter(life, **settings):
    life.run("SELECT " + call("scd_alter", "d", **settings))
    life.compared.clear()


def move_column(life, column, to):
    settings = life.dimension.settings
    alter(life, **{to: [column]})
    for name in ("type0", "type1", "type1_all"):
        settings[name] = [each for each in settings.get(name) or [] if each != column]
    settings[to].append(column)


def follow_sharing(life):
    """Nothing says what a partial row takes across an absence, if the rule changed since."""
    for model in life.models:
        model.shared = life.dimension.shared
        for key in model.observed:
            if not model.is_whole(key):
                model.blur_overwritten(key)


@step(0.8, has_history)
def alter_sharing(life):
    settings = life.dimension.settings
    if settings.get("type1_scope") == "all":
        alter(life, type1_scope="current")
        settings["type1_scope"] = "current"
    else:
        move_column(life, "a", "type1_all" if "a" in settings["type1"] else "type1")
    follow_sharing(life)


@step(0.8, lambda life: TYPE0 in life.dimension.columns)
def alter_type0(life):
    """Either way, the first version's value is all that is known of the column afterwards."""
    has_type0 = not life.model.has_type0
    move_column(life, TYPE0, "type0" if has_type0 else "type1")
    for model in life.models:
        model.has_type0 = has_type0
        for key in model.observed:
            is_known = model is life.model and life.stored(key) and model.is_whole(key)
            first = {TYPE0: life.stored(key)[0].values[TYPE0] if is_known else ANY}
            model.rewrite(key, lambda given: given | first)
    follow_sharing(life)


@step(0.3, has_history)
def alter_to_type1_and_back(life):
    """Stored versions are neither merged nor split."""
    for role in ("type1", "type2"):
        alter(life, **{role: [life.dimension.names["u"]]})


@step(0.8, has_history)
def alter_derived(life):
    """Columns that stay go stale, and must be filled afresh when they are derived again."""
    dimension = life.dimension
    derived = None if dimension.settings["derived"] else DERIVED
    alter(life, derived=derived or dict.fromkeys(DERIVED))
    dimension.settings["derived"], dimension.has_derived_columns = derived, True
    if not derived and (dimension.is_tracked or life.rng.random() < 0.3):
        life.run("ALTER TABLE d " + ", ".join(f"DROP {name}" for name in DERIVED))
        dimension.has_derived_columns = False


@step(1, lambda life: life.model.grain > 1 and life.dimension.period_type != "date"
      and not life.dimension.settings["inclusive_end"])
def alter_grain(life):
    """To one that parts all ticks. Nothing says which exact times of the past stay known."""
    tick = life.dimension.grain / life.dimension.ticks_per_grain
    life.oldest = life.new_grain()
    marks = "SELECT marks_table::text FROM scd_dimensions WHERE dimension = 'd'::regclass"
    if any(copy.db.one(f"SELECT count(detail) FROM {copy.db.one(marks)}") for copy in life.copies):
        prune_at(life, "marks_before", life.oldest)
    alter(life, grain=life.rng.choice(
        ["microsecond", *(name for name, grain in GRAINS.items() if tick % grain == timedelta())]))
    life.loads.clear()
    for model in life.models:
        model.former_grain, model.grain = (model.grain, life.oldest), 1


@step(0.4, lambda life: has_history(life) and not life.dimension.partitioned_by)
def alter_guard(life):
    settings = life.dimension.settings
    settings["guard"] = "exclusion" if settings["guard"] == "trigger" else "trigger"
    alter(life, guard=settings["guard"])


@step(0.4, lambda life: True)
def alter_audit(life):
    life.dimension.settings["audit"] ^= True
    alter(life, audit=life.dimension.settings["audit"])
    life.saved.clear()


@step(0.2, lambda life: True)
def alter_side_schema(life):
    settings = life.dimension.settings
    settings["side_schema"] = "public" if settings.get("side_schema") == "side" else "side"
    life.run("CREATE SCHEMA IF NOT EXISTS side")
    alter(life, side_schema=settings["side_schema"])
