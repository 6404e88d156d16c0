"""Other ways to the same result. The twin takes them, and none may leave a trace."""

import subprocess
from typing import Callable, NamedTuple

from life import source
from life.dimension import DROP_ALL, TIEBREAKS_AS_TEXT

SETTINGS = {"work_mem": ["'64kB'", "DEFAULT"], "scd.shortcuts": ["on", "on", "off"]}


class Change(NamedTuple):
    statement: str
    can_be_undone: bool = False  # by scd_restore
    load: dict = None  # its arguments, if it is one
    batches: Callable = None  # takes a Random, and gives statements that do the same


def straight(twin, change):
    twin.run(change.statement)


def rolled_back_first(twin, change):
    twin.run(f"BEGIN; {change.statement}; ROLLBACK")
    straight(twin, change)


def dry_run_first(twin, change):
    twin.run(change.statement.removesuffix(")") + ", dry_run => true)")
    straight(twin, change)


def replayed(twin, change):
    straight(twin, change)
    straight(twin, change)


def restored_and_redone(twin, change):
    before = twin.revision()
    straight(twin, change)
    after = twin.revision()
    twin.run(f"CALL scd_restore('d', {before})")
    twin.run(twin.rng.choice([change.statement, f"CALL scd_restore('d', {after})"]))


def in_batches(twin, change):
    for statement in change.batches(twin.rng):
        twin.run(statement)


def from_a_file(twin, change):
    twin.run(source.load_of_file(change.load, twin.db, twin.rng))


def take(twin, change, dimension):
    """Makes the change by one of the ways that it allows."""
    if twin.rng.random() < 0.5:
        twin.run("; ".join(f"SET {name} = {twin.rng.choice(values)}"
                           for name, values in SETTINGS.items()))
    is_audited = dimension.settings["audit"] and not dimension.is_tracked
    ways = {straight: True, rolled_back_first: change.can_be_undone, replayed: change.load,
            dry_run_first: change.load and "as_of_column" not in change.load,
            from_a_file: change.load and ("tiebreak" not in change.load
                                          or dimension.tiebreak in TIEBREAKS_AS_TEXT),
            restored_and_redone: change.can_be_undone and is_audited, in_batches: change.batches}
    twin.rng.choice([way for way, applies in ways.items() if applies])(twin, change)


def dump(db, *options):
    return subprocess.run(["pg_dump", *options, db.name], check=True, capture_output=True).stdout


def restore(db, script):
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", db.name], input=script, check=True,
                   stdout=subprocess.DEVNULL)


def dumped(twin, new_db):
    copy = new_db(extension=False)
    restore(copy, dump(twin.db))
    twin.db = copy
    twin.run("-- dumped, and restored into a new database")


def reattached(twin, new_db):
    script = dump(twin.db, "-t", "d*", "-t", "f*", "-t", "live", "-t", "side.*")
    twin.run(f"{DROP_ALL} -- and restored from a dump of the tables alone")
    restore(twin.db, script)
    twin.run("SELECT scd_reattach(oid) FROM pg_class WHERE relname IN ('d', 'family')"
             " ORDER BY relname")


# Each costs as much as several lives, and so has a share of them.
BETWEEN_STEPS = {dumped: 0.02, reattached: 0.05}
