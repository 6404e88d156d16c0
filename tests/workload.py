"""Random loads, flow runs, corrections and restores of a small star, and what each must give."""

import itertools
from collections import defaultdict
from typing import NamedTuple

NOT_GIVEN = "?"
UNTOLD = "??"  # not given before a merge, which changes the rows that it follows
KEYS = range(1500)
BATCH = 2000
END_OF_TIME = 10**8

DIMENSION = "CREATE TABLE dim (k int, v text, w text)"
SCHEMA = """
SELECT scd_register('dim', '{k}', type2 => '{v}', guard => %s);
CREATE TABLE staging (t timestamptz, k int, v text, w text);
CREATE TABLE landing (LIKE staging, id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
CREATE TABLE sales (t timestamptz, k int, id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
CREATE TABLE fact (LIKE sales, dim_key bigint);
SELECT scd_link('fact', 'dim_key', 'dim', '{k}', at => 't', early => 'missing');
CREATE TABLE early (k int, dim_key bigint);
SELECT scd_create_flow('dim', 'dim', 'landing', '{"effective": "t", "delete_when": "v IS NULL"}',
                       checkpoint => 'id');
SELECT scd_create_flow('fact', 'fact', 'sales', checkpoint => 'id');
"""

WRONG_FACTS = """
SELECT id FROM fact f LEFT JOIN dim d ON d.k = f.k AND tstzrange(d.valid_from, d.valid_to) @> f.t
WHERE dim_key IS DISTINCT FROM d.scd_key"""
UNLOADED_SALES = """
(SELECT id FROM sales EXCEPT ALL SELECT id FROM fact)
UNION ALL (SELECT id FROM fact EXCEPT ALL SELECT id FROM sales)"""


class Observation(NamedTuple):
    k: int
    t: int
    v: str  # None says that the key was gone
    w: str


class Operation(NamedTuple):
    sql: str
    observations: frozenset  # all that the dimension holds afterwards
    no_rows: tuple = ()  # queries that must then find nothing
    exact_rows: list = None
    consumed: frozenset = None  # the landed events that no run will load, if that changes
    repeatable: bool = True


def completed(observations):
    """A correction gives no w at its bounds, so that comes from the key's row before. After a late
    deletion it stays as it was stored, which these observations do not tell."""
    given = {}
    for seen in sorted(observations):
        if seen.w == NOT_GIVEN:
            seen = seen._replace(w=given.get(seen.k, NOT_GIVEN))
        given[seen.k] = NOT_GIVEN if seen.v is None else seen.w
        yield seen


def history_of(observations):
    """Versions as (k, v, from, to, w). Only an open version's w is the same in every order."""
    versions = []
    for k, of_key in itertools.groupby(completed(observations), lambda seen: seen.k):
        runs = [list(run) for _, run in itertools.groupby(of_key, lambda seen: seen.v)]
        for run, following in itertools.zip_longest(runs, runs[1:]):
            if run[0].v is not None:
                end, w = (following[0].t, None) if following else (None, run[-1].w)
                versions.append((k, run[0].v, run[0].t, end, w))
    return versions


def by_key(observations):
    keys = defaultdict(list)
    for seen in sorted(observations):
        keys[seen.k].append(seen)
    return keys


def state_at(of_key, t):
    """As an observation at that time; None if the key was not there."""
    last = max((seen for seen in of_key if seen.t <= t), default=None)
    return last._replace(t=t) if last and last.v is not None else None


class Workload:
    """Each kind of WORK is a method that stages its input and returns an Operation."""

    WORK = ("events", "correct", "flow", "restore", "snapshot", "rewind", "rekey", "infer")
    RELATIONS = ("dim", "fact", "early", "scd_log('dim')", "scd_flows")

    def __init__(self, db, random, guard):
        self.db = db
        self.random = random
        self.used_times = set()
        self.landed = set()
        self.consumed = frozenset()
        self.snapshots = set()
        self.observations = frozenset()
        self.revisions = []
        self.set_up(guard)

    def set_up(self, guard):
        self.create_dimension()
        self.db.run(SCHEMA, guard)
        for operation in (self.flow, self.events):
            self.complete(operation())

    def create_dimension(self):
        self.db.run(DIMENSION)

    def events(self):
        events = self._random_events()
        self.db.run("TRUNCATE staging")
        self._insert("staging", events)
        return Operation(
            "CALL scd_merge('dim', 'staging', effective => 't', delete_when => 'v IS NULL')",
            self.observations | events)

    def snapshot(self):
        time = self._new_time()
        self.snapshots.add(time)
        everyone = {self._observe(k, time) for k in KEYS}
        self.db.run("TRUNCATE staging")
        self._insert("staging", [seen for seen in everyone if seen.v is not None])
        return Operation(
            "CALL scd_merge('dim', query => 'SELECT k, v, w FROM staging', mode => 'snapshot',"
            f" as_of => to_timestamp({time}), max_delete_fraction => 1)",
            self.observations | everyone)

    def flow(self):
        events = self._random_events()
        self.landed |= events
        self._insert("landing", events)
        self.db.run("TRUNCATE staging")
        self._insert("staging", self._random_events())
        self.db.run("INSERT INTO sales SELECT t, k FROM staging")
        # A restore rewinds the checkpoint, so the run brings back whatever that took away.
        return Operation("CALL scd_run()", self.observations | self.landed - self.consumed,
                         (WRONG_FACTS, UNLOADED_SALES), consumed=frozenset(self.landed))

    def restore(self):
        revision, observations, rows, consumed = self.random.choice(
            [saved for saved in self.revisions if saved[1] != self.observations])
        return Operation(f"CALL scd_restore('dim', {revision})", observations, exact_rows=rows,
                         consumed=consumed)

    def correct(self):
        start, end = sorted([self._new_time(), self._new_time()])
        bounds = {state_at(of_key, t) for of_key in by_key(self.observations).values()
                  for t in (start, end)} - {None}
        bounds = {seen._replace(w=NOT_GIVEN) for seen in bounds - self.observations}
        value = f"gold {start}"
        return Operation(
            f"""CALL scd_correct('dim', NULL, '{{"v": "{value}"}}',"""
            f" to_timestamp({start}), to_timestamp({end}))",
            frozenset(seen._replace(v=seen.v and value) if start <= seen.t < end else seen
                      for seen in self.observations | bounds), (WRONG_FACTS,))

    def rewind(self):
        times = sorted(seen.t for seen in self.observations)
        time = self.random.choice(times[len(times) // 2:])
        # A version that is open again keeps the type 1 value that it had.
        kept = dict(self.db.rows("SELECT k, w FROM dim WHERE tstzrange(valid_from, valid_to, '(]')"
                                 " @> to_timestamp(%s)", time))
        return Operation(f"CALL scd_rewind('dim', to_timestamp({time}))",
                         frozenset(seen if seen.w in (NOT_GIVEN, UNTOLD)
                                   else seen._replace(w=kept.get(seen.k, seen.w))
                                   for seen in self.observations if seen.t < time),
                         consumed=frozenset(seen for seen in self.consumed if seen.t < time))

    def rekey(self):
        keys = by_key(self.observations)
        chosen = self.random.sample([k for k in keys if any(seen.v for seen in keys[k])], 40)
        calls = []
        # No restore takes facts back past a merge.
        self.revisions.clear()
        for old, new in zip(chosen[::2], chosen[1::2]):
            calls.append(f"""CALL scd_rekey('dim', '{{"k": {old}}}', '{{"k": {new}}}', true)""")
            for k in old, new:
                keys[k] = [seen._replace(w=UNTOLD) if seen.w == NOT_GIVEN else seen
                           for seen in keys[k]]
            partial = {seen.t for seen in keys[old] if seen.w == UNTOLD}
            partial -= {seen.t for seen in keys[new]}
            keys[old], keys[new] = (
                [Observation(old, seen.t, None, "") for seen in keys[old]
                 if seen.t in self.snapshots],
                [(state_at(keys[new], t) or state_at(keys[old], t)
                  or Observation(new, t, None, ""))._replace(k=new)
                 for t in {seen.t for seen in keys[old] + keys[new]}])
            keys[new] = [seen._replace(w=UNTOLD) if seen.t in partial else seen
                         for seen in keys[new]]
        return Operation("; ".join(calls), frozenset(itertools.chain(*keys.values())),
                         (f"{WRONG_FACTS} AND f.k IN {tuple(chosen)}",
                          f"SELECT FROM fact WHERE k IN {tuple(chosen[::2])}"), repeatable=False)

    def infer(self):
        """Adds members for keys that no source has."""
        self.db.run("""TRUNCATE early;
            SELECT scd_link('early', 'dim_key', 'dim', '{k}', missing => 'infer')""")
        first = len(KEYS) + self.random.randrange(BATCH)
        return Operation(
            f"CALL scd_load_facts('early', query => 'SELECT {first} + i % 500 k"
            f" FROM generate_series(1, {BATCH}) i')", self.observations,
            ("SELECT FROM early JOIN dim USING (k) WHERE scd_key = dim_key"
             f" HAVING count(*) <> {BATCH}",),
            repeatable=False)

    def state(self):
        """Everything that a failed operation must leave as it was."""
        return [self._rows_of(relation) for relation in self.RELATIONS]

    def check_soundness(self):
        assert self.db.rows("SELECT * FROM scd_check('dim') WHERE severity <> 'info'") == []

    def check_outcome(self, operation):
        stored = self.db.rows("""
            SELECT k, v, extract(epoch FROM valid_from)::int, extract(epoch FROM valid_to)::int,
                   CASE WHEN is_current THEN w END
            FROM dim WHERE k < %s ORDER BY k, valid_from""", len(KEYS))
        expected = history_of(operation.observations)
        untold = {version[:4]: version for version in expected if version[4] in (NOT_GIVEN, UNTOLD)}
        stored = [untold.get(row[:4], row) if row[4] else row for row in stored]
        assert stored == expected, sorted({*stored} ^ {*expected}, key=str)[:8]
        for query in operation.no_rows:
            assert self.db.rows(query) == []
        if operation.exact_rows is not None:
            assert self._rows_of("dim") == operation.exact_rows
        self.check_soundness()

    def complete(self, operation, is_done=False):
        if operation.repeatable or not is_done:
            self.db.run(operation.sql)
        self.check_outcome(operation)
        self.observations = operation.observations
        if operation.consumed is not None:
            self.consumed = operation.consumed
        self.revisions.append((self.db.one("SELECT scd_revision('dim')"), self.observations,
                               self._rows_of("dim"), self.consumed))

    def _new_time(self):
        while (time := self.random.randrange(END_OF_TIME)) in self.used_times:
            pass
        self.used_times.add(time)
        return time

    def _observe(self, k, time):
        v = self.random.choice(["red", "red", "green", "green", "blue", "blue", None])
        return Observation(k, time, v, f"{self.random.getrandbits(256):x}")

    def _random_events(self):
        return {self._observe(self.random.choice(KEYS), self._new_time()) for _ in range(BATCH)}

    def _insert(self, table, observations):
        self.db.run(
            f"INSERT INTO {table} SELECT to_timestamp(t), k, v, w"
            " FROM unnest(%s::int[], %s::int[], %s::text[], %s::text[]) u (k, t, v, w)",
            *map(list, zip(*sorted(observations, key=lambda seen: seen.w))))

    def _rows_of(self, relation):
        return self.db.rows(f'SELECT r::text COLLATE "C" FROM {relation} r ORDER BY 1')


class ErasureWorkload(Workload):
    """Erasures and prunes, which rewrite the audit and so leave nothing to restore."""

    WORK = ("forget", "redact", "events", "prune", "compact")
    RELATIONS = ("dim", "scd_log('dim')", "dim_scd_changes")

    def set_up(self, guard):
        self.create_dimension()
        self.db.run(SCHEMA, guard)
        self.complete(self.events())

    def forget(self):
        keys = self._some_keys()
        return Operation(
            "; ".join(f"""CALL scd_forget('dim', '{{"k": {k}}}')""" for k in keys),
            frozenset(seen for seen in self.observations if seen.k not in keys),
            self._traces_of(keys), repeatable=False)

    def redact(self):
        keys = self._some_keys()
        return Operation(
            "; ".join(f"""CALL scd_redact('dim', '{{"k": {k}}}', '{{"w": "x"}}')""" for k in keys),
            frozenset(seen._replace(w="x") if seen.k in keys else seen
                      for seen in self.observations),
            self._traces_of(keys))

    def prune(self):
        self.complete(self.events())
        return Operation("CALL scd_prune('dim', audit_before => 'infinity')", self.observations,
                         ("SELECT FROM dim_scd_changes",))

    def compact(self):
        return Operation("CALL scd_compact('dim')", self.observations)

    def _some_keys(self):
        return self.random.sample(sorted({seen.k for seen in self.observations if seen.v}), 3)

    def _traces_of(self, keys):
        return [f"SELECT FROM dim_scd_changes WHERE strpos(lines, '{seen.w}') > 0"
                for seen in self.observations if seen.k in keys and seen.w != "x"]


class TrackedWorkload(Workload):
    """Plain DML on a live table, whose history is dim."""

    WORK = ("upsert", "update", "delete", "truncate")
    RELATIONS = ("live", "dim", "scd_log('dim')")

    def set_up(self, guard):
        self.time = 0
        self.db.run("""CREATE TABLE live (k int PRIMARY KEY, v text, w text);
            CREATE TABLE staging (t timestamptz, LIKE live);
            SELECT scd_track('live', 'dim', guard => %s, options => '{"type2": ["v"]}')""", guard)
        self.complete(self.upsert())

    def upsert(self):
        return self._write("""INSERT INTO live SELECT k, v, w FROM staging
            ON CONFLICT (k) DO UPDATE SET v = excluded.v, w = excluded.w""", self._stage(KEYS))

    def update(self):
        return self._write("UPDATE live SET v = s.v, w = s.w FROM staging s WHERE s.k = live.k",
                           self._stage(self._live_keys()))

    def delete(self):
        return self._write("DELETE FROM live WHERE k IN (SELECT k FROM staging WHERE v = 'red')",
                           {seen._replace(v=None) for seen in self._stage(KEYS) if seen.v == "red"})

    def truncate(self):
        staged = {seen.k: seen for seen in self._stage(KEYS)}
        return self._write("TRUNCATE live; INSERT INTO live SELECT k, v, w FROM staging",
                           {staged.get(k, Observation(k, self.time, None, "")) for k in KEYS})

    def _live_keys(self):
        return [k for k, of_key in by_key(self.observations).items() if of_key[-1].v is not None]

    def _stage(self, keys):
        self.time += 1
        present = {seen for k in keys if (seen := self._observe(k, self.time)).v is not None}
        self.db.run("TRUNCATE staging")
        self._insert("staging", present)
        return present

    def _write(self, sql, observations):
        return Operation(
            f"SELECT set_config('scd.effective_time', to_timestamp({self.time})::text, true);"
            f" {sql}",
            self.observations | observations, repeatable=False)
