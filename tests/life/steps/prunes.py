"""scd_prune. The model keeps all instants, since nothing may come before the limit any more."""

from life.registry import step, takes_corrections
from life.sql import call


def prune_at(life, argument, limit):
    life.run("CALL " + call("scd_prune", "d", **{argument: life.dimension.time(limit)}))
    life.oldest, life.is_pruned = limit, True
    life.loads.clear()
    for model in life.models:
        model.marks_before = limit


def prune_before(life, argument):
    prune_at(life, argument, life.model.cut(life.rng.randrange(life.oldest, life.now - 1) // 2 * 2))


@step(0.7)
def prune_marks(life):
    prune_before(life, "marks_before")


@step(0.7, takes_corrections)
def prune_versions(life):
    prune_before(life, "versions_before")
    model = life.model
    for key in life.keys:
        versions = life.stored(key)
        used = life.link.used(key, versions) if life.link else []
        unused = [each for each in versions
                  if each.end is not None and each.end <= life.oldest and each not in used]
        if unused:
            # What a partial row took from a removed version stays.
            model.observed[key] = tuple(
                each._replace(given=model.state(key, each.time)) if each.time < life.oldest
                else each._replace(kept=model.state(key, each.time))
                if model.cut(each.time) == life.oldest else each for each in model.observed[key])
            for version in unused:
                model.rewrite(key, lambda given: None, version.start, version.end)
            model.blur_overwritten(key)


@step(0.3, lambda life: True)
def prune_audit(life):
    life.run("CALL scd_prune('d', audit_before => now())")
    del life.saved[:-1]
