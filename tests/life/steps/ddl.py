"""Renamed, moved and retyped columns; emptied tables and partitions."""

from life.registry import step, takes_loads
from life.spellings import SPELLINGS


@step(0.7, lambda life: True)
def rename_and_shift(life):
    """Renames a column, and moves another to the end, which shifts the rest in a dump."""
    name = life.dimension.names["u"]
    life.run(f"ALTER TABLE {life.dimension.altered} RENAME {name} TO {name}u")
    if takes_loads(life):
        life.run("ALTER TABLE d DROP spare, ADD spare int")
    life.dimension.names["u"] += "u"


@step(1.5, lambda life: True)
def retype(life):
    """On a tracked table, a value that USING changed would be a new version."""
    dimension = life.dimension
    column = life.rng.choice([each for each in "kkrrvvuw" if each != dimension.partitioned_by])
    name, old = dimension.names[column], dimension.spellings[column]
    new = life.rng.choice([each for each in SPELLINGS[column]
                           if takes_loads(life) or each.write_sql == "{}"])
    if column in "kr" and dimension.settings.get("surrogate") == "deterministic":
        return
    names = [name] + ["before", "latest"] * bool(
        column == "v" and dimension.has_derived_columns and takes_loads(life))
    changes = ", ".join(
        f"ALTER {each} TYPE {new.type} USING {new.write_sql.format(old.read_sql.format(each))}"
        for each in names)
    tables = [dimension.altered] + (life.link.tables if life.link and column in "kr" else [])
    life.run("; ".join(f"ALTER TABLE {table} {changes}" for table in tables))
    dimension.spellings[column] = new
    life.saved.clear()


@step(2, lambda life: life.dimension.partitioned_by == "r")
def empty_partition(life):
    region = life.rng.randrange(2)
    if life.dimension.has_triggers or life.rng.random() < 0.7:
        life.run(f"DROP TABLE d{region}; {life.dimension.partition(region)}")
        life.saved.clear()
    else:
        life.change(f"TRUNCATE d{region}", can_be_undone=True)
    for key in list(life.model.observed)[region::2]:
        life.model.forget(key)
    life.keeps_rows = False


@step(0.2, lambda life: takes_loads(life) and not life.dimension.has_triggers and not life.oldest)
def truncate(life):
    life.change("TRUNCATE d", can_be_undone=True)
    life.model.sweeps = ()
    for key in life.model.observed:
        life.model.forget(key)
    life.keeps_rows = False
