"""A random life of a random dimension. Each key has a history of its own."""

import json
import random
import subprocess
from itertools import product
from typing import NamedTuple

from life_dimension import Dimension
from life_model import ANY, TYPE0, TYPE2, Model, Observation, Version, place

VALUES = {"v": ["a", "a", "b", None], "u": ["p", "p", "p", "q"], "w": [1, 2, 3, None],
          "a": [1, 2, 3, None], "z": [1, 2, 3, None]}


def with_derived(versions):
    before = None
    for n, version in enumerate(versions, 1):
        if n > 1 and versions[n - 2].values["v"] != version.values["v"]:
            before = versions[n - 2].values["v"]
        yield version._replace(values=version.values | {
            "n": n, "before": before, "latest": versions[-1].values["v"]})


class Story(NamedTuple):
    key: int
    observed: tuple
    before: list
    stored: list
    expected: list

    def tell(self):
        return f"key {self.key}" + "".join(
            f"\n{name}: {line}" for name in self._fields[1:] for line in getattr(self, name))


class Life:
    def __init__(self, db, new_db, seed, keys):
        print(f"To repeat it: scripts/lives --seed {seed} --lives 1 --keys {keys}")
        self.rng = random.Random(seed)
        self.new_db = new_db
        self.dimension = Dimension(db, self.rng)
        self.keys = range(keys)
        self.model = Model(self.keys, self.dimension.columns, self.dimension.shared,
                           self.dimension.ticks_per_grain)
        self.choices = VALUES
        self.partial_share = self.rng.choice([0, 0.3, 0.8])
        self.now = 16  # nothing was observed after this tick
        self.stored = {}
        self.expected = {}  # {key: (its observations, the versions that follow from them)}
        self.compared = {}
        self.is_one_step = True  # so a version that keeps its start keeps its surrogate key
        self.revisions = {}
        self.loads = []

    @property
    def db(self):
        return self.dimension.db

    def live(self, steps):
        self.dimension.create()
        print(self.dimension)
        weights = {self.events: 16, self.snapshot: 5, self.touch: 4, self.replay: 2,
                   self.upsert: 2, self.restore: 2, self.forget: 1, self.alter: 1, self.dump: 0.2}
        if self.dimension.has_history:
            weights |= {self.dml: 3, self.dated_snapshot: 2, self.correct: 2, self.rewind: 0.5}
        for step in self.rng.choices(list(weights), weights.values(), k=steps):
            print(step.__name__)
            self.now += self.rng.choice([0, 2, 4])
            self.is_one_step = step != self.restore
            step()
            self.compare(keeps_rows=self.is_one_step)
            self.revisions[self.db.one("SELECT scd_revision('d')")] = dict(self.model.observed)
        assert self.db.rows("SELECT * FROM scd_check('d') WHERE severity = 'error'") == []

    def versions(self, key):
        observed = self.model.observed[key]
        if self.expected.get(key, (None,))[0] is not observed:
            versions = self.model.versions(key)
            if not self.dimension.has_history:
                versions = [Version(0, None, each.values) for each in versions if each.end is None]
            elif self.dimension.settings["derived"]:
                versions = list(with_derived(versions))
            self.expected[key] = observed, versions
        return self.expected[key][1]

    def compare(self, keeps_rows):
        before, self.stored = self.stored, self.dimension.read()
        for key in self.keys:
            stored, expected = self.stored[key], self.versions(key)
            if stored == before.get(key) and self.expected[key][0] is self.compared.get(key):
                continue
            story = Story(key, self.model.observed[key], before.get(key, []), stored, expected)
            assert len(stored) == len(expected), story.tell()
            for ours, theirs in zip(stored, expected):
                assert ours == theirs._replace(values=ours.values | theirs.values), story.tell()
            assert len({each.values.get("entity") for each in stored}) <= 1, story.tell()
            surrogates = {each.start: each.values.get("scd_key") for each in stored}
            for old in story.before if keeps_rows else []:
                assert surrogates.get(old.start, ANY) == old.values.get("scd_key"), story.tell()
        self.compared = dict(self.model.observed)

    def some_keys(self, share):
        return [key for key in self.keys if self.rng.random() < share]

    def values(self, columns=None):
        if columns is None:
            is_partial = self.rng.random() < self.partial_share
            columns = [column for column in self.dimension.columns
                       if not is_partial or self.rng.random() < 0.5]
        return {column: self.rng.choice(self.choices[column]) for column in columns}

    def past(self, ranked):
        """Rows with a tiebreak have the even ticks: nothing orders them among rows without."""
        time = self.rng.randrange(self.now)
        return time - time % 2 + (not ranked) if self.dimension.tiebreak else time

    def load(self, rows, absent=(), **arguments):
        self.rng.shuffle(rows)
        self.is_one_step = "as_of_column" not in arguments
        self.dimension.load(rows, **arguments)
        for key, observation in [*rows, *absent]:
            self.model.observe(key, observation)
        self.loads.append((rows, absent, arguments))

    def events(self):
        ranked = bool(self.dimension.tiebreak)
        rows = {}
        for key in self.some_keys(self.rng.choice([0.2, 0.9])):
            times = [self.past(ranked) for _ in range(self.rng.choice([1, 1, 2, 4]))]
            for time in times + times[:self.rng.choice([0, 0, ranked])]:
                event = Observation(time, ranked * self.rng.randint(1, 15),
                                    None if self.rng.random() < 0.12 else self.values())
                rows[key, place(event)] = key, event
        self.load(list(rows.values()), effective="t", **({"tiebreak": "rank"} if ranked else {}))

    def snapshot(self):
        """Of all keys or of a scope; alone, or several in a stack."""
        times = {self.rng.choice([self.now - 1, self.past(ranked=False)])
                 for _ in range(self.rng.choice([1, 1, 1, 3]))}
        scope = self.rng.choice([None, None, 0, 1])
        columns = self.values().keys()
        rows, absent = [], []
        for time, key in product(times, self.keys[scope::2] if scope is not None else self.keys):
            state = self.model.state(key, time)
            given = self.values(columns)
            if state and self.rng.random() < 0.7:
                given |= {column: state[column] for column in columns if state[column] is not ANY}
            # A stacked snapshot without a row would not be there at all.
            if key > 1 and self.rng.random() < 0.1:
                absent.append((key, Observation(time, 0, None, True)))
            else:
                rows.append((key, Observation(time, 0, given, True)))
        self.load(rows, absent, mode="snapshot",
                  scope=None if scope is None else json.dumps({"r": scope}),
                  **({"as_of_column": "t"} if len(times) > 1
                     else {"as_of": self.dimension.time(*times)}))

    def touch(self):
        """The whole source table, with most rows touched but not changed."""
        self.now += 4
        rows = []
        for key in self.keys:
            given = self.values(self.dimension.columns)
            if self.stored.get(key) and self.rng.random() < 0.95:
                given = {column: self.stored[key][-1].values[column] for column in given}
            time = self.now - self.rng.choice([1, 3])
            time = time if self.rng.random() < 0.9 else self.past(ranked=False)
            rows.append((key, Observation(time, 0, given)))
        self.load(rows, effective="t")

    def upsert(self):
        """Without times, only a row that changes something is remembered."""
        self.now += 2
        rows = [(key, Observation(self.now - 1, 0, self.values() | self.values(["v"])))
                for key in self.some_keys(0.7)]
        rows = [(key, row) for key, row in rows
                if (self.model.state(key) or {"v": "none"})["v"] != row.given["v"]]
        self.dimension.load(rows, as_of=self.dimension.time(self.now - 1))
        for key, row in rows:
            self.model.observe(key, row)

    def dated_snapshot(self):
        """A change that does not move its row's time applies at as_of, and so does an absence."""
        self.now += 4
        rows = []
        for key in self.keys:
            state, given = self.model.state(key), self.values(self.dimension.columns)
            kind = self.rng.choice(["absent", "fresh", "fresh", "same", "stale"])
            if kind == "fresh":
                rows.append((key, Observation(self.now - 3, 0, given)))
                self.model.observe(key, rows[-1][1])
            elif state and kind == "absent":
                self.model.observe(key, Observation(self.now - 1, 0, None))
            elif state:
                last = self.stored[key][-1]
                if kind == "stale" and given["v"] != state["v"]:
                    self.model.observe(key, Observation(self.now - 1, 0, given))
                else:
                    given = {column: last.values[column] for column in given}
                rows.append((key, Observation(int(last.start), 0, given)))
        self.dimension.load(rows, mode="snapshot", effective="t",
                            as_of=self.dimension.time(self.now - 1))

    def backfill(self):
        """The first value of u, which must have been NULL throughout, and in whole rows."""
        rows = []
        for key in self.keys:
            row = Observation(self.past(ranked=False), 0, self.values())
            if all(self.model.cut(each.time) != self.model.cut(row.time) or each.time <= row.time
                   for each in self.model.observed[key]):
                self.model.observe(key, row)
                self.model.fill(key, row.time, {"u": "first"})
                rows.append((key, row._replace(given=row.given | {"u": "first"})))
        self.dimension.load(rows, effective="t", backfill=[self.dimension.names["u"]])
        self.compare(keeps_rows=True)

    def replay(self):
        if self.loads:
            rows, absent, arguments = self.rng.choice(self.loads[-3:])
            self.load(rows, absent, **arguments)

    def dml(self):
        self.now += 2
        time = self.now - 1
        is_open = "valid_to IS NULL OR valid_to > '9999-01-01'"
        names = self.dimension.names
        statements = ["BEGIN", f"SET LOCAL scd.effective_time = '{self.dimension.time(time)}'"]
        arguments = []
        for key in self.some_keys(min(0.3, 100 / len(self.keys))):
            state, given = self.model.state(key), self.values(self.dimension.columns)
            if not state:
                statements.append(f"INSERT INTO d (k, r, {', '.join(names.values())}) "
                                  f"VALUES ({key}, {key % 2}{', %s' * len(names)})")
                arguments += given.values()
                if self.stored.get(key) and TYPE0 in given:
                    given[TYPE0] = self.stored[key][0].values[TYPE0]
            elif self.rng.random() < 0.3:
                statements.append(f"DELETE FROM d WHERE k = {key} AND ({is_open})")
                given = None
            elif any(state[column] != given[column] for column in TYPE2):
                changes = {column: given[column] for column in (*TYPE2, "w", "a")}
                given = self.stored[key][-1].values | changes
                given = {column: given[column] for column in names}
                statements.append(f"UPDATE d SET {', '.join(f'{names[c]} = %s' for c in changes)} "
                                  f"WHERE k = {key} AND ({is_open})")
                arguments += changes.values()
            else:
                continue
            self.model.observe(key, Observation(time, 0, given))
        self.db.run("; ".join([*statements, "COMMIT"]), *arguments)

    def correct(self):
        time = self.dimension.time
        start = self.past(ranked=False)
        end = self.rng.choice([None, start + self.model.grain + self.rng.randrange(12)])
        self.now = max(self.now, (end or 0) + 2 - (end or 0) % 2)
        changes = self.rng.choice([None, self.values(["v"]), self.values(["v"])])
        for key in self.rng.sample(self.keys, 8):
            if self.stored.get(key):
                self.db.run("CALL scd_correct('d', %s, %s, %s, %s)", self.key(key),
                            changes and json.dumps(changes), time(start), time(end))
                self.model.correct(key, changes, start, end)

    def rewind(self):
        time = self.past(ranked=False)
        self.db.run("CALL scd_rewind('d', %s)", self.dimension.time(time))
        self.model.rewind(time)

    def restore(self):
        oldest = self.db.one("SELECT audit_from FROM scd_dimensions")
        if self.dimension.settings["audit"] and self.revisions:
            assert oldest == 0
            revision = self.rng.choice(list(self.revisions)[-5:])
            self.db.run("CALL scd_restore('d', %s)", revision)
            self.model.observed = dict(self.revisions[revision])

    def key(self, key):
        return json.dumps({"k": key, "r": key % 2})

    def forget(self):
        key = self.rng.choice(self.keys)
        self.db.run("CALL scd_forget('d', %s)", self.key(key))
        present = self.model.observed
        for self.model.observed in [*self.revisions.values(), present]:
            self.model.forget(key)

    def alter(self):
        """Renames a column, and moves another to the end, which shifts the rest in a dump."""
        name = self.dimension.names["u"]
        self.db.run(f"ALTER TABLE d RENAME {name} TO {name}u; "
                    "ALTER TABLE d DROP spare; ALTER TABLE d ADD spare int")
        self.dimension.names["u"] += "u"

    def dump(self):
        copy = self.new_db(extension=False)
        script = subprocess.run(["pg_dump", self.db.name], check=True, capture_output=True).stdout
        subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.name], input=script,
                       check=True, stdout=subprocess.DEVNULL)
        self.dimension.db = copy
