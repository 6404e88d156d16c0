"""scd beside hand-written SQL on a table with the same indexes and guard."""

from collections.abc import Iterator

import by_hand
from harness import (COLUMNS, KEYS, Connection, Figure, Work, database, day, load_snapshot, race,
                     register, require_same_rows, stage)

SINGLE_UPDATES = 200
TARGETS = {  # with the exclusion guard, and with the trigger
    "first load": (0.25, 0.6),
    "snapshot, no change": (0.2, 0.2),
    "snapshot, 2% changed": (0.33, 0.3),
    "the same in random order": (0.4, 0.4),
    "dated upsert, no change": (0.3, 0.3),
    "dated upsert, 1% changed": (0.45, 0.4),
    "dated snapshot, no change": (0.3, 0.3),
    "dated snapshot, 1% changed": (0.45, 0.4),
    "events, 1% of keys": (0.5, 0.45),
    "events, 100 rows": (0.6, 0.5),
    "UPDATE of one row": (0.9, 1.0),
    "UPDATE of 2% of rows": (0.6, 0.85),
}


class Contest:
    """Both tables go through the same days, and must end with the same rows."""

    def __init__(self, db: Connection, keys: int, key_type: str, guard: str) -> None:
        self.db = db
        self.keys = keys
        self.key_type = key_type
        self.guard = guard
        self.today = 0
        stage(db, keys, key_type)

    def race(self, work: str, ours: Work, theirs: Work, rounds: int,
             prepare: Work | None = None) -> Figure:
        name = f"{work} ({self.key_type} key, {self.guard} guard)"
        target = TARGETS[work][self.guard == "trigger"] if work in TARGETS else None
        return Figure(name, race(name, ours, theirs, rounds, prepare), target)

    def first_load(self) -> Figure:
        def prepare(_: int) -> None:
            self.db.execute("DROP TABLE IF EXISTS by_scd, by_hand")
            register(self.db, "by_scd", f"guard => '{self.guard}'")
            by_hand.create(self.db, self.key_type, self.guard)
            self.db.execute("CHECKPOINT")

        return self.race("first load", lambda _: load_snapshot(self.db, "by_scd", 0),
                         lambda _: by_hand.first_load(self.db), 3, prepare)

    def snapshots(self, work: str, nights: list[int], shuffled: bool = False) -> Figure:
        def prepare(turn: int) -> None:
            self.today += 1
            stage(self.db, self.keys, self.key_type, night=nights[turn], shuffled=shuffled)
            self.db.execute("VACUUM ANALYZE by_scd, by_hand")

        return self.race(work, lambda _: load_snapshot(self.db, "by_scd", self.today),
                         lambda _: by_hand.merge(self.db, self.today, is_snapshot=True),
                         len(nights), prepare)

    def touch_half(self) -> None:
        """Stages the whole table with its times of change. Half are later than their version."""
        self.today += 1
        self.db.execute(f"""
            DROP TABLE staged;
            CREATE TABLE staged AS
            SELECT {COLUMNS}, CASE WHEN version_id % 2 = 0 THEN {day(self.today)}
                                   ELSE valid_from END AS at
            FROM by_hand WHERE is_current ORDER BY sku""")
        self.db.execute("CALL scd_merge('by_scd', 'staged', effective => 'at')")

    def dated(self, mode: str, changes: bool) -> Figure:
        def prepare(_: int) -> None:
            self.today += 1
            if changes:
                self.db.execute(f"""
                    UPDATE staged SET supplier = supplier || '~', at = {day(self.today)}
                    WHERE (hashtext(title) & 65535) % 100 = {self.today}""")
            self.db.execute("VACUUM ANALYZE staged, by_scd, by_hand")

        def load(_: int) -> None:
            self.db.execute(f"""CALL scd_merge('by_scd', 'staged', mode => '{mode}',
                                               effective => 'at', as_of => {day(self.today)})""")

        return self.race(f"dated {mode}, {'1% changed' if changes else 'no change'}", load,
                         lambda _: by_hand.merge(self.db, self.today, mode == "snapshot"), 3,
                         prepare)

    def events(self, work: str, rows: int, rounds: int) -> Figure:
        def prepare(_: int) -> None:
            self.today += 1
            stage(self.db, self.keys, self.key_type, supplier=f"/{self.today}",
                  where=f"(n + {self.today}) % {self.keys // rows} = 0")
            self.db.execute(f"ALTER TABLE staged ADD at timestamptz DEFAULT {day(self.today)}")

        load = "CALL scd_merge('by_scd', 'staged', effective => 'at')"
        return self.race(work, lambda _: self.db.execute(load),
                         lambda _: by_hand.merge(self.db, self.today, is_snapshot=False), rounds,
                         prepare)

    def single_updates(self, work: str) -> Figure:
        keys: list[tuple[object]] = []

        def choose_keys(turn: int) -> None:
            keys[:] = self.db.execute(f"""
                SELECT {KEYS[self.key_type]}
                FROM generate_series({1 + turn}, {self.keys}, {self.keys // SINGLE_UPDATES}) n""")

        def update(table: str) -> None:
            for key in keys:
                self.db.execute(
                    f"UPDATE {table} SET supplier = supplier || '+' WHERE sku = %s AND is_current",
                    key)

        return self.race(work, lambda _: update("by_scd"), lambda _: update("by_hand"), 21,
                         choose_keys)

    def bulk_updates(self, work: str) -> Figure:
        def update(table: str, turn: int) -> None:
            self.db.execute(f"""
                UPDATE {table} SET supplier = supplier || '*'
                WHERE price >= {100 + 10 * turn} AND price < {110 + 10 * turn} AND is_current""")

        return self.race(work, lambda turn: update("by_scd", turn),
                         lambda turn: update("by_hand", turn), 5)

    def run(self) -> Iterator[Figure]:
        yield self.first_load()
        yield self.snapshots("snapshot, no change", [0, 0, 0])
        yield self.snapshots("snapshot, 2% changed", [1, 2, 3])
        yield self.snapshots("the same in random order", [4, 5, 6], shuffled=True)
        self.touch_half()
        for mode in ("upsert", "snapshot"):
            yield self.dated(mode, changes=False)
            yield self.dated(mode, changes=True)
        yield self.events("events, 1% of keys", self.keys // 100, 3)
        yield self.events("events, 100 rows", 100, 9)
        require_same_rows(self.db, "by_scd", "by_hand", f"{COLUMNS}, valid_from, valid_to")

        self.db.execute("SELECT scd_enable_triggers('by_scd')")
        by_hand.create_triggers(self.db)
        self.db.execute("VACUUM ANALYZE by_scd, by_hand")
        yield self.single_updates("UPDATE of one row, audited")
        yield self.bulk_updates("UPDATE of 2% of rows, audited")
        self.db.execute("SELECT scd_alter('by_scd', audit => false)")
        yield self.single_updates("UPDATE of one row")
        yield self.bulk_updates("UPDATE of 2% of rows")
        require_same_rows(self.db, "by_scd", "by_hand", f"{COLUMNS}, is_current")


def measure(keys: int) -> Iterator[Figure]:
    for guard in ("exclusion", "trigger"):
        for key_type in KEYS:
            with database() as db:
                yield from Contest(db, keys, key_type, guard).run()
