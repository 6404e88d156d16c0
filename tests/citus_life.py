"""A random life that the dimension "one" leads on one server, and "many" on Citus."""

import json
import random

import psycopg

KEYS = {"int": ("k int", "k", "g"), "text": ("k text", "k", "'key %' || g"),
        "composite": ("region date, k uuid", "region, k",
                      "date '2000-01-01' + g % 3, md5((g / 3)::text)::uuid")}
TABLES = ("one", "many")
# Shards draw other numbers.
SHOWN = "- 'scd_key' - 'e'"


def differences(first, second):
    if not (isinstance(first, list) and isinstance(second, list)):
        return first, second
    return [r for r in first if r not in second][:3], [r for r in second if r not in first][:3]


class Twins:
    def __init__(self, db, seed, key, is_reference=False):
        self.db = db
        self.chance = random.Random(seed)
        self.columns, self.key, self.key_of_g = KEYS[key]
        self.is_reference = is_reference
        self.is_distributed = self.is_linked = self.has_moved_keys = False
        self.revisions = []
        self.derived = {"n": "version", "e": "entity"}
        self.each(f"""CREATE TABLE @ ({self.columns}, v text, w int CHECK (w <> 13));
                      {self.registration()};
                      CREATE TABLE @_facts ({self.columns}, t date, sk bigint)""")
        for table in ("near", "far"):
            db.run(f"""CREATE TABLE {table} ({self.columns}, v text, w text, t timestamp, gone bool,
                                             x int, y int, ends timestamp, seq int)""")

    def registration(self):
        return f"""SELECT FROM scd_register('@', '{{{self.key}}}', type2 => '{{v}}',
                                            derived => '{json.dumps(self.derived)}')"""

    def each(self, sql):
        for table in TABLES:
            self.db.run(sql.replace("@", table))

    def both(self, sql, revisions=(0, 0)):
        """In the statement, @ is the table and # its revision."""
        outcomes = []
        failure = None
        for table, revision in zip(TABLES, revisions):
            try:
                cursor = self.db.run(sql.replace("@", table).replace("#", str(revision)))
                outcomes.append(cursor.fetchall() if cursor.description else None)
            except psycopg.Error as error:
                outcomes.append(error.sqlstate)
                failure = error
        # A statement that is malformed would fail alike.
        assert outcomes[0] not in ("22023", "42601", "42703", "42883", "XX000"), (sql, failure)
        assert outcomes[0] == outcomes[1], (sql, revisions, failure, differences(*outcomes))
        return outcomes[0]

    def day(self):
        return f"2020-01-{self.chance.randint(1, 20):02}"

    def some_key(self):
        return self.db.one(f"SELECT to_jsonb(r)::text FROM (SELECT {self.key_of_g} FROM "
                           f"(SELECT {self.chance.randint(1, 24)}) n(g)) r({self.key})")

    def fill_source(self, times):
        chance = self.chance
        days = sorted({self.day() for _ in range(times)})
        share, values = chance.choice([0.85, 0.85, 0.2]), chance.choice(["aab", "a"])
        rows = [(g, chance.choice(values), chance.choice(["1"] * 20 + ["2"] * 4 + ["13", "x"]), day,
                 chance.random() < 0.15, chance.randint(1, 3))
                for g in range(1, 25) for day in days if g == 1 or chance.random() < share]
        source = chance.choice(["near", "far"])
        self.db.run(f"""DELETE FROM {source}; INSERT INTO {source}
            SELECT {self.key_of_g}, v, w, t::timestamp, gone, 7, 7, t::date + 1, seq
            FROM (VALUES {", ".join(map(str, rows))}) r(g, v, w, t, gone, seq)""")
        return source

    def load(self):
        chance = self.chance
        snapshot = f"mode => 'snapshot', as_of => '{self.day()}'"
        name = self.key.split(",")[0]
        scope = json.dumps({name: [json.loads(self.some_key())[name] for _ in range(2)]})
        options, times = chance.choice([
            (snapshot, 1),
            (f"{snapshot}, max_delete_fraction => 1", 1),
            (f"{snapshot}, max_change_fraction => 0.5", 1),
            (f"{snapshot}, dry_run => true", 1),
            (f"{snapshot}, max_delete_fraction => 1, scope => '{scope}'", 1),
            (f"""{snapshot}, max_delete_fraction => 1, scope => '{{"v": "b"}}'""", 1),
            (f"as_of => '{self.day()}'", 1),
            ("mode => 'snapshot', as_of_column => 't', max_delete_fraction => 1", 2),
            ("effective => 't'", 1),
            ("effective => 't', delete_when => 'gone'", 3),
            ("effective => 't', delete_when => 'gone', late => 'skip'", 3),
            ("effective => 't', tiebreak => 'seq', reject_when => 'gone'", 2),
            ("effective => 't', effective_to => 'ends', effective_to_inclusive => false", 2),
            ("effective => 't', complete_by => '{k}'", 2),
            ("effective => 't', mode => 'replace'", 2),
            ("effective => 't', max_reject_fraction => 0.05", 1)])
        source = self.fill_source(times)
        given = chance.choice([f"'{source}'"] * 4 + [
            f"query => 'TABLE {source}'",
            f"query => 'SELECT to_jsonb(s) AS doc, gone FROM {source} s', json_column => 'doc'"])
        self.both(f"""SELECT source_rows, inserted, closed, updated, deleted, late, rejected
            FROM scd_apply('@', {given}, {options},
                           on_error => 'reject', corrections => 'apply')""")

    def touch(self):
        """Unchanged rows with later times, whose marks one server packs."""
        self.both(f"""SELECT inserted, updated FROM scd_apply('@', effective => 't', query => $$
            WITH r AS MATERIALIZED (TABLE @) SELECT {self.key}, v, w,
                timestamp '2020-01-21' + interval '{len(self.revisions)} hours' AS t
            FROM r WHERE is_current$$, missing_columns => 'keep')""")

    def stream(self):
        self.both(f"""SELECT source_rows, inserted, closed, updated, deleted, rejected
            FROM scd_apply('@', json_column => 'doc', envelope => 'debezium', on_error => 'reject',
                           corrections => 'apply', query => $$SELECT jsonb_build_object(
                'op', CASE WHEN gone THEN 'd' ELSE 'u' END,
                CASE WHEN gone THEN 'before' ELSE 'after' END, to_jsonb(s),
                'source', jsonb_build_object('connector', 'postgresql',
                    'lsn', extract(day FROM t) * 1000 + {len(self.revisions)},
                    'ts_ms', (extract(epoch FROM t) * 1000)::bigint)) AS doc
                FROM {self.fill_source(2)} s$$)""")

    def correct(self):
        key = self.some_key()
        self.both(self.chance.choice([
            f"""CALL scd_correct('@', '{key}', '{{"v": "100%"}}', '{self.day()}', '2020-01-21')""",
            """CALL scd_correct('@', NULL, '{"v": "c"}', '2020-01-05', '2020-01-06')""",
            f"CALL scd_retract('@', '{key}', '{self.day()}')",
            f"CALL scd_rewind('@', '{self.day()}', '{key}')",
            "CALL scd_rewind('@', '2020-01-17')",
            "CALL scd_compact('@')"]))

    def erase(self):
        key = self.some_key()
        self.both(self.chance.choice([f"CALL scd_forget('@', '{key}')"] * 2 + [
            f"""CALL scd_redact('@', '{key}', '{{"w": 0}}')""",
            """CALL scd_redact('@', NULL, '{"w": 1}')"""]))

    def restore(self):
        if self.revisions:
            self.both("CALL scd_restore('@', #)", self.chance.choice(self.revisions)[:2])

    def prune(self):
        if self.revisions and self.chance.random() < 0.5:
            early = self.chance.choice(self.revisions[:1 + len(self.revisions) // 3])
            self.both(f"CALL scd_prune('@', audit_before => '{early[2]}')")
        else:
            self.both("CALL scd_prune('@', marks_before => '2020-01-03')")

    def alter(self):
        add = "ALTER TABLE @ ADD IF NOT EXISTS x int DEFAULT 5"
        for sql in self.chance.choice([
                [add], [add, "ALTER TABLE @ ALTER x DROP DEFAULT"],
                [add, "ALTER TABLE @ DROP IF EXISTS y", "ALTER TABLE @ RENAME x TO y"],
                ["SELECT scd_alter('@', type2 => '{w}')"],
                ["SELECT scd_alter('@', type1 => '{w}')"]]):
            self.each(sql)

    def derive(self):
        self.derived["p"] = {"previous": "v"}
        self.each(f"SELECT scd_alter('@', derived => '{json.dumps(self.derived)}')")

    def change_locally(self):
        """What only one server can do, and the audit must take along."""
        key, other = self.some_key(), self.some_key()
        typed = f"SELECT {self.key} FROM jsonb_populate_record(NULL::@, '%s')"
        moves = [f"CALL scd_rekey('@', '{key}', '{other}', merge => true)",
                 f"UPDATE @ SET ({self.key}) = ({typed % other.replace('key', 'other')}) "
                 f"WHERE ({self.key}) = ({typed % key})",
                 # A restore then pairs rows of different keys by their surrogate key.
                 "TRUNCATE @ RESTART IDENTITY"]
        sql = self.chance.choice(moves + [
            f"SELECT scd_reserve('@', '{key}')", "TRUNCATE @",
            f"DELETE FROM @ WHERE ({self.key}) = ({typed % key})",
            "ALTER TABLE @ ALTER v TYPE text USING replace(v, 'b', 'c')",
            "ALTER TABLE @ DISABLE TRIGGER USER; UPDATE @ SET w = 3 WHERE v = 'b'; "
            + self.registration(),
            "SELECT scd_unregister('@'); UPDATE @ SET w = 4 WHERE v = 'b'; "
            + self.registration()])
        self.has_moved_keys |= self.both(sql) is None and sql in moves

    def load_facts(self):
        """One server would take the facts back past a change of key."""
        if not self.is_linked and not self.has_moved_keys:
            self.each(f"SELECT scd_link('@_facts', 'sk', '@', '{{{self.key}}}', at => 't')")
            self.is_linked = True
        if self.is_linked:
            self.both(f"CALL scd_load_facts('@_facts', '{self.fill_source(1)}')")

    def distribute(self):
        self.db.run("SELECT scd_distribute('many', %s)", None if self.is_reference else "k")
        for table in ("near", "many_facts"):
            self.db.run("SELECT create_distributed_table(%s, 'k', colocate_with => %s)",
                        table, "default" if self.is_reference else "many")
        self.is_distributed = True
        self.compare_past(self.revisions)

    def split(self):
        shard, middle = self.chance.choice(self.db.rows("""
            SELECT shardid, (shardminvalue::bigint + shardmaxvalue::bigint) / 2 FROM pg_dist_shard
            WHERE logicalrelid = 'many'::regclass ORDER BY 2"""))
        self.db.run("""SELECT citus_split_shard_by_split_points(%s, ARRAY[%s],
            ARRAY(SELECT nodeid FROM pg_dist_node WHERE groupid > 0), 'block_writes')""",
                    shard, str(middle))
        # Any write takes the split up, unless it fails.
        self.chance.choice([self.load, self.restore, self.correct, self.erase, self.derive])()
        self.db.run("CALL scd_maintain()")
        self.compare_past(self.revisions)

    def compare_past(self, revisions):
        # An update that takes a row to another shard is a deletion and an insertion.
        kind = "change_type ~ 'insert|postimage'" if self.has_moved_keys else "change_type"
        for pair in revisions:
            self.both(f"SELECT to_jsonb(r) {SHOWN} FROM scd_at_revision(NULL::@, #) r ORDER BY 1",
                      pair)
        for pair in revisions[:1] + revisions[-1:]:
            self.both(f"""SELECT dense_rank() OVER (ORDER BY revision), {kind}, data {SHOWN}
                          FROM scd_changes('@', # + 1) ORDER BY 1, 2, 3""", pair)
        if len(revisions) > 1:
            self.both("SELECT problem, business_key FROM scd_check('@') WHERE severity = 'error'")

    def compare(self):
        self.both(f"WITH r AS MATERIALIZED (TABLE @) SELECT to_jsonb(r) {SHOWN} FROM r ORDER BY 1")
        self.both(f"SELECT to_jsonb(r) {SHOWN} FROM scd_as_of(NULL::@, '{self.day()}') r "
                  "ORDER BY 1")
        self.both(f"SELECT at, state FROM scd_explain('@', '{self.some_key()}')")
        self.both(f"SELECT * FROM scd_history('@', '{self.some_key()}')")
        self.both(f"SELECT * FROM scd_diff('@', '{self.day()}', '{self.day()}') ORDER BY 1")
        self.both("SELECT split_part(reason, '\"', 1) FROM scd_rejects('@') ORDER BY 1")
        if self.is_linked:
            self.both("SELECT to_jsonb(f) - 'sk', sk IS NULL, valid_from FROM @_facts f "
                      "LEFT JOIN @ d ON (d.k, scd_key) = (f.k, sk) ORDER BY 1, 2, 3")
        if self.revisions:
            self.compare_past([self.chance.choice(self.revisions)])
        self.revisions += self.db.rows(
            "SELECT scd_revision('one'), scd_revision('many'), to_json(clock_timestamp())")

    def live(self, steps):
        menu = [self.load] * 7 + [self.correct, self.restore] * 3 + [
            self.touch, self.touch, self.stream, self.erase, self.erase, self.prune, self.alter,
            self.derive]
        menu += [self.load_facts] * 2 if self.is_distributed else [self.change_locally] * 5
        for _ in range(steps):
            self.chance.choice(menu)()
            self.compare()
