"""Random loads, DML, schema changes, restores and erasures, checked against saved copies."""

import json
import random
from collections import Counter

import psycopg
import pytest

STEPS = 70
KEYS = 6

# Sparse pages make small changes use look-ups, while large ones still scan.
PLAIN = "CREATE TABLE d (k int, v text, w text) WITH (fillfactor = 10)"
PARTITIONED = """
    CREATE TABLE d (k int, v text, w text) PARTITION BY HASH (k);
    CREATE TABLE d0 (w text, junk int, v text, k int) WITH (fillfactor = 10);
    ALTER TABLE d0 DROP junk;
    ALTER TABLE d ATTACH PARTITION d0 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE d1 PARTITION OF d FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""
SETUPS = {
    "identity": (PLAIN, "type2 => '{v}'"),
    "partitioned": (PARTITIONED, "type2 => '{v}', type1_scope => 'all', guard => 'trigger'"),
    "deterministic": (
        PLAIN, "type2 => '{v}', surrogate => 'deterministic', open_end => 'infinity'"),
    "bare": (PLAIN, "type2 => '{v}', surrogate => 'none', is_current => NULL"),
    "type1": (PLAIN, "scd_type => 1"),
}


def bag(rows, without=()):
    return Counter(
        json.dumps({name: value for name, value in row.items() if name not in without},
                   sort_keys=True)
        for row in rows)


class History:
    def __init__(self, db, setup, seed):
        self.db = db
        self.random = random.Random(f"{setup} {seed}")
        self.has_versions = setup != "type1"
        # A deterministic surrogate would no longer fit a changed key.
        self.rekeyed = "w" if setup == "deterministic" else "k"
        self.copies = {}
        self.added_after = {}
        self.moved = set()
        self.names = (f"c{n}" for n in range(1000))
        self.clock = 100
        table, options = SETUPS[setup]
        db.run(f"{table}; INSERT INTO d SELECT k, 'a', 'p' FROM generate_series(100, 160) k")
        self.register = f"SELECT scd_register('d', '{{k}}', {options})"
        db.run(self.register)
        self.save()

    def read(self, source):
        return [row for (row,) in self.db.rows(f"SELECT to_jsonb(x) FROM {source} x")]

    def present(self):
        return {table: self.read(table) for table in ("d", "d_scd_marks", "d_scd_state")}

    def save(self):
        revision = self.db.one("SELECT scd_revision('d')")
        if revision in self.copies:
            self.assert_present_is(revision)
        self.copies[revision] = self.present()

    def assert_present_is(self, revision):
        for table, rows in self.present().items():
            assert bag(rows) == bag(self.copies[revision][table]), table

    def saved_rows(self):
        return (row for copy in self.copies.values() for row in copy["d"])

    def key(self):
        return self.random.randrange(KEYS)

    def value(self):
        return self.random.choice(["a", "b", "tab\t\\N\n", None])

    def load(self, rows, options, *arguments):
        self.db.run("CREATE TEMP TABLE s (k int, v text, w text, t timestamptz, gone boolean)")
        for row in rows:
            self.db.run("INSERT INTO s VALUES (%s, %s, %s, to_timestamp(%s), %s)", *row)
        self.db.run(
            f"CALL scd_merge('d', 's', missing_columns => 'keep', corrections => 'apply', "
            f"{options})", *arguments)
        self.db.run("DROP TABLE s")

    def events(self):
        instants = {(self.key(), self.random.randrange(1, 30)) for _ in range(6)}
        self.load(
            [(k, self.value(), self.value(), t, self.random.random() < 0.2)
             for k, t in sorted(instants)],
            "effective => 't', delete_when => 'gone'")

    def snapshot(self):
        keys = [*self.random.sample(range(KEYS), 4), *range(100, 161)]
        self.load([(k, *(("a", "p") if k >= 100 else (self.value(), self.value())), 0, False)
                   for k in keys],
                  "mode => 'snapshot', max_delete_fraction => 1, as_of => to_timestamp(%s)",
                  self.random.randrange(1, 30))

    def upsert(self):
        self.clock += 1
        self.load([(self.key(), self.value(), self.value(), 0, False)],
                  "as_of => to_timestamp(%s)", self.clock)

    def raw_dml(self):
        sql, *arguments = self.random.choice([
            ("UPDATE d SET v = %s WHERE k = %s", self.value(), self.key()),
            (f"UPDATE d SET {self.rekeyed} = %s WHERE k = %s", self.key(), self.key()),
            ("DELETE FROM d WHERE k = %s", self.key()),
        ])
        try:
            if self.db.run(sql, *arguments).rowcount and "SET k" in sql:
                self.moved.update(arguments)
        except (psycopg.errors.ExclusionViolation, psycopg.errors.UniqueViolation):
            assert "SET k" in sql

    def versioned_dml(self):
        if not self.has_versions:
            return
        self.db.run("SELECT scd_enable_triggers('d')")
        self.db.run(*self.random.choice([
            ("UPDATE d SET v = %s WHERE k <= %s", self.value(), self.key()),
            ("UPDATE d SET v = 'z'",),
            ("DELETE FROM d WHERE k = %s", self.key()),
        ]))
        self.db.run("SELECT scd_disable_triggers('d')")

    def unseen_dml(self):
        before, after = self.random.choice([
            ("ALTER TABLE d DISABLE TRIGGER ALL", "ALTER TABLE d ENABLE TRIGGER ALL"),
            ("SELECT scd_unregister('d')", self.register),
            ('DROP TRIGGER "~scd_end" ON d; DROP TRIGGER "0_scd_row" ON d', self.register)])
        self.db.run(before)
        self.db.run("UPDATE d SET v = %s WHERE k <= %s", self.value(), self.key())
        self.db.run("DELETE FROM d WHERE k = %s", self.key())
        self.db.run(after)

    def retype(self):
        self.db.run("ALTER TABLE d ALTER w TYPE " + self.random.choice(
            ["varchar(20)", "text USING upper(w)", "text USING nullif(w, 'a')"]))

    def truncate(self):
        self.db.run("TRUNCATE d RESTART IDENTITY")

    def add_column(self, name=None):
        name, default = name or next(self.names), self.random.choice([None, 7])
        self.db.run(f"ALTER TABLE d ADD {name} int DEFAULT %s", default)
        self.added_after[name] = max(self.copies)
        for row in self.saved_rows():
            row[name] = default

    def change_added_column(self):
        if not self.added_after:
            return self.add_column()
        name, action = self.random.choice(list(self.added_after)), self.random.randrange(4)
        if action == 0:
            new = next(self.names)
            self.db.run(f"ALTER TABLE d RENAME {name} TO {new}")
            self.added_after[new] = self.added_after.pop(name)
            for row in self.saved_rows():
                row[new] = row.pop(name)
        elif action == 1:
            self.db.run(f"ALTER TABLE d DROP {name}")
            self.add_column(name)
        else:
            self.db.run(f"UPDATE d SET {name} = %s WHERE k <= %s", action, self.key())

    def restore(self):
        revision = self.random.choice(list(self.copies)[-self.random.choice([3, STEPS]):])
        placed = "(SELECT ctid::text, to_jsonb(d) AS row FROM d)"
        wanted = bag(self.copies[revision]["d"])
        right_already = [row for row in self.read(placed) if bag([row["row"]]) <= wanted]
        self.db.run("CALL scd_restore('d', %s)", revision)
        self.assert_present_is(revision)
        assert bag(right_already) <= bag(self.read(placed))

    def forget(self):
        key = self.key()
        # An erasure follows former keys, and these copies do not.
        while key in self.moved:
            key += 1
        self.db.run("CALL scd_forget('d', %s, missing_ok => true)", json.dumps({"k": key}))
        for copy in self.copies.values():
            copy["d"] = [row for row in copy["d"] if row["k"] != key]
            copy["d_scd_marks"] = [row for row in copy["d_scd_marks"] if row["key_1"] != key]
        self.assert_present_is(max(self.copies))

    def step(self):
        weights = {
            self.events: 12, self.snapshot: 2, self.upsert: 2, self.raw_dml: 6,
            self.versioned_dml: 2, self.truncate: 1, self.add_column: 1,
            self.change_added_column: 4, self.restore: 8, self.forget: 1,
            self.unseen_dml: 4, self.retype: 2}
        self.random.choices(list(weights), list(weights.values()))[0]()
        self.save()

    def check_revision(self, previous, revision):
        before, after = self.copies[previous]["d"], self.copies[revision]["d"]
        assert bag(self.read(f"scd_at_revision(NULL::d, {previous})")) == bag(before)

        changes = self.read(f"scd_changes('d', {previous + 1}, {revision})")
        later = [name for name, newest in self.added_after.items() if newest >= revision]
        origins = ("delete", "update_preimage")
        removed = bag(change["data"] for change in changes if change["change_type"] in origins)
        added = bag(change["data"] for change in changes if change["change_type"] not in origins)
        assert removed <= bag(before, later)
        assert bag(before, later) - removed + added == bag(after, later)
        for change, following in zip(changes, changes[1:]):
            assert (change["change_type"] == "update_preimage") == (
                following["change_type"] == "update_postimage")


@pytest.mark.parametrize("setup", SETUPS)
def test_every_revision_matches_its_copy(db, setup, seed=0):
    db.run("SET work_mem = '64kB'; SET client_min_messages = error")
    history = History(db, setup, seed)
    for _ in range(STEPS):
        history.step()
        if len(history.copies) > 1:
            history.check_revision(*list(history.copies)[-2:])
    revisions = list(history.copies)
    assert len(revisions) > STEPS / 2
    for previous, revision in zip(revisions, revisions[1:]):
        history.check_revision(previous, revision)
