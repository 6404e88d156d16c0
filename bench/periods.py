"""What other ways to store a period, and sources with their own periods, add to a load."""

from collections.abc import Iterator

from harness import Figure, database, load_snapshot, race, register, stage
from overheads import Setup, compare

LEGACY = """guard => 'trigger', time_zone => 'Europe/Berlin', inclusive_end => true,
    open_end => '9999-12-31', flag_values => '{Y,N}'"""


def unchanged_periods(keys: int) -> Iterator[Figure]:
    with database() as db:
        def load(mode: str) -> None:
            db.execute(f"""CALL scd_merge('listed', 'list', mode => '{mode}',
                                          effective => 'starts', effective_to => 'ends')""")

        stage(db, keys)
        db.execute("""
            CREATE TABLE list AS
            SELECT sku / 4 AS sku, title, category, supplier, url, price, starts, starts + 1 AS ends
            FROM staged, LATERAL (SELECT date '2020-01-01' + sku::int % 4) period(starts)""")
        register(db, "plain")
        register(db, "listed")
        load_snapshot(db, "plain", 0)
        load("snapshot")
        db.execute("VACUUM ANALYZE")
        for mode in ("snapshot", "replace", "upsert"):
            work = f"unchanged periods, {mode} / unchanged snapshot"
            ratio = race(work, lambda _: load(mode), lambda _: load_snapshot(db, "plain", 0), 5)
            yield Figure(work, ratio, 1.5)


def measure(keys: int) -> Iterator[Figure]:
    yield from unchanged_periods(keys)
    dated = Setup("dated", registration=LEGACY, columns=", NULL::date valid_from")
    yield from compare(keys, "inclusive dates and a letter / default", (dated, Setup("plain")), 1.3)
