"""One cluster that each released scd has written in turn, and that this tree's build now serves."""

import os
import shutil
import subprocess
from pathlib import Path

import warehouse
import warehouse_features
from cluster import Cluster

ROOT = Path(__file__).resolve().parent.parent
COMMITS = {"1.0": "3cd4f4f", "1.1": "fbfd7df"}
UPDATE = "ALTER EXTENSION scd UPDATE; CALL scd_maintain()"

# A user's own objects, which depend on scd's routines, types and views.
DEPENDENTS = """
    CREATE VIEW early_customers WITH (security_barrier) AS
        SELECT id FROM scd_as_of(NULL::"Gold".customer, '2020-01-05');
    CREATE MATERIALIZED VIEW kept_customers AS
        SELECT id FROM scd_as_of(NULL::"Gold".customer, '2020-01-05');
    CREATE VIEW my_flows AS SELECT * FROM scd_flows;
    CREATE VIEW my_dimensions AS SELECT * FROM scd_dimensions;
    CREATE VIEW my_log AS SELECT * FROM scd_log('"Gold".customer');
    CREATE TABLE colour (id int, name text);
    CREATE FUNCTION set_up_colour() RETURNS void BEGIN ATOMIC
        SELECT scd_register('colour', '{id}');
        SELECT scd_alter('colour', audit => true);
    END;
    CREATE FUNCTION paint(name text, at timestamptz) RETURNS scd_result BEGIN ATOMIC
        SELECT * FROM scd_apply('colour', query => format('SELECT 1 id, %L name', name),
                                as_of => at);
    END;
    CREATE VIEW colour_plan AS
        SELECT source_rows FROM scd_apply('colour', query => 'SELECT 1 id, 2 AS name',
                                          dry_run => true);
    SELECT set_up_colour();
    CREATE TABLE results AS SELECT paint('red', '2020-01-01') AS result;
    CREATE TABLE notes (day date, seen bigint DEFAULT scd_revision('colour', now()));
    ALTER TABLE notes ADD since timestamptz CHECK (scd_valid_at(since, NULL, since) IS NOT FALSE);
    CREATE POLICY recent ON notes USING (seen >= scd_revision('colour'));
    REVOKE ALL ON ROUTINE scd_merge, scd_register FROM PUBLIC;
    GRANT EXECUTE ON ROUTINE scd_merge, scd_register TO loader;
    REVOKE SELECT ON scd_flows FROM PUBLIC;
    GRANT SELECT ON scd_flows TO loader"""

# What these releases show to the role "stranger" is marked "secret".
EXPOSED = """
    CREATE EXTENSION scd;
    CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}');
    INSERT INTO d (k, v) VALUES (1, 'secret'); UPDATE d SET v = 'b';
    CREATE TABLE s (k int, v text);
    SELECT scd_create_flow('flow', 'd', 's', $${"delete_when": "v = 'secret'"}$$);
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO stranger"""
EXPOSED_BY_1_1 = """
    CREATE TABLE f (k int, sk bigint); SELECT scd_link('f', 'sk', 'd', '{k}');
    CALL scd_load_facts('f', query => $$SELECT 'secret'::text k$$, on_error => 'reject');
    CREATE TABLE live (k int PRIMARY KEY, v text, w text);
    INSERT INTO live VALUES (1, 'a', 'secret'), (2, 'secret', NULL); SELECT scd_track('live');
    ALTER TABLE live ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON live USING (k = 1);
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO stranger;
    REVOKE ALL ON live FROM stranger; GRANT SELECT (k, v) ON live TO stranger"""
INTERRUPTED = """
    CREATE EXTENSION scd;
    CREATE TABLE idle (k int, v text); SELECT scd_register('idle', '{k}');
    CREATE TABLE busy (k int, v text); SELECT scd_register('busy', '{k}');
    INSERT INTO idle (k, v) VALUES (1, 'a'); INSERT INTO busy (k, v) VALUES (1, 'a');
    ALTER TABLE idle DISABLE TRIGGER ALL; ALTER TABLE busy DISABLE TRIGGER ALL;
    UPDATE busy SET v = 'unseen';
    CREATE TABLE d (k int, v text, n int); SELECT scd_register('d', '{k}');
    CALL scd_merge('d', query => $$SELECT 7 k, 'secret' v, unnest('{1,bad}'::text[]) n$$,
                   on_error => 'reject');
    ALTER TABLE d ALTER k TYPE text USING 'no. ' || k;
    CALL scd_merge('d', query => $$SELECT 'no. 8' k, 'other' v, 'bad' n$$, on_error => 'reject');
    CALL scd_merge('d', query => $$SELECT 'secret' k, 'moved' v, 1 n$$);
    CALL scd_rekey('d', '{"k": "secret"}', '{"k": "no. 9"}')"""
# Only the log of 1.1 tells of these events, if anything does.
UNRECORDED = """
    CREATE EXTENSION scd;
    CREATE TABLE feed (n serial, k int, v text, t timestamptz);
    INSERT INTO feed (k, v, t) VALUES (1, 'a', '2020-01-01'), (1, 'b', '2020-02-01');
    CREATE TABLE pruned (k int, v text); CREATE TABLE restored (k int, v text);
    CREATE TABLE emptied (k int, v text); CREATE TABLE rekeyed (k int, v text);
    SELECT scd_register(d, '{k}'), scd_apply(d, 'feed', effective => 't')
    FROM unnest('{pruned,restored,emptied,rekeyed}'::regclass[]) d;
    CALL scd_prune('pruned', versions_before => '2020-03-01');
    CALL scd_prune('restored', versions_before => '2020-03-01'); CALL scd_restore('restored', 1);
    CALL scd_prune('emptied', versions_before => '2020-03-01'); TRUNCATE emptied;
    CREATE TABLE sale (k int, t timestamptz, sk bigint);
    SELECT scd_link('sale', 'sk', 'rekeyed', '{k}', 't');
    SELECT scd_create_flow('sales', 'sale', 'feed', checkpoint => 'n'); CALL scd_run('sales');
    CALL scd_rekey('rekeyed', '{"k": 1}', '{"k": 2}');
    CREATE TABLE live (k int PRIMARY KEY, v text); INSERT INTO live VALUES (1, 'a');
    SELECT scd_track('live'); ALTER TABLE live ADD early serial;
    UPDATE live SET v = 'b', early = 5; UPDATE live SET v = 'c', early = 6;
    ALTER TABLE live ADD late serial;
    CREATE TABLE unaudited (k int PRIMARY KEY, v text); INSERT INTO unaudited VALUES (1, 'a');
    CREATE TABLE expired (LIKE unaudited INCLUDING ALL); INSERT INTO expired VALUES (1, '01');
    CREATE TABLE untracked (LIKE unaudited INCLUDING ALL); INSERT INTO untracked VALUES (1, 'a');
    SELECT scd_track('unaudited', options => '{"audit": false}');
    SELECT scd_track('expired'), scd_track('untracked');
    UPDATE unaudited SET v = 'b'; UPDATE expired SET v = '2'; UPDATE untracked SET v = 'b';
    ALTER TABLE unaudited ADD n serial, ADD note text; UPDATE unaudited SET note = 'later';
    ALTER TABLE unaudited ALTER n DROP NOT NULL;
    ALTER TABLE expired ALTER v TYPE int USING v::int; CALL scd_prune('expired_history', now());
    ALTER TABLE untracked ADD n serial; SELECT scd_untrack('untracked');
    CREATE TABLE narrowed (k int PRIMARY KEY, a int, b int); SELECT scd_track('narrowed');
    INSERT INTO narrowed VALUES (1, 1, 1); UPDATE narrowed SET b = 2;
    ALTER TABLE narrowed DROP b; UPDATE narrowed SET a = 2;
    CREATE TABLE streamed (k int, v text); SELECT scd_register('streamed', '{k}');
    CREATE TABLE events AS SELECT jsonb '{"op": "u", "after": {"k": 1, "v": "a"},
        "source": {"connector": "postgresql", "lsn": 500, "ts_ms": 1600000060000}}' AS e;
    CALL scd_merge('streamed', 'events', json_column => 'e', envelope => 'debezium');
    CALL scd_prune('streamed', now());
    CREATE TABLE dated (k int PRIMARY KEY); SELECT scd_track('dated');
    SET scd.effective_time = '2020-06-01 UTC'; INSERT INTO dated VALUES (1);
    RESET scd.effective_time;
    CREATE TABLE person (v text, k text, area int); SELECT scd_register('person', '{area,k}');
    INSERT INTO person (area, k) VALUES (1, 'secret'), (1, 'other');
    CREATE TABLE visit (area int, k text, n int, sk bigint);
    SELECT scd_link('visit', 'sk', 'person', '{area,k}');
    CALL scd_load_facts('visit', on_error => 'reject',
                        query => $$SELECT 1 area, unnest('{secret,other}'::text[]) k, 'bad' n$$);
    CALL scd_rekey('person', '{"area": 1, "k": "secret"}', '{"area": 2, "k": "new"}')"""
READ_BY_USER = ["early_customers", "kept_customers", "my_flows", "my_log", "results"]


def are_in_history():
    return all(subprocess.run(["git", "-C", ROOT, "cat-file", "-e", commit]).returncode == 0
               for commit in COMMITS.values())


def install(version, directory):
    source = directory / version
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, source], check=True)
    subprocess.run(["git", "-C", source, "checkout", "--quiet", COMMITS[version]], check=True)
    return Path(subprocess.check_output(
        [source / "scripts/lib/private-install", directory / f"install-{version}"], text=True,
        env={**os.environ, "COPT": "-O0 -g0", "SCD_SANITIZE": ""}).strip())


class Releases:
    """Has the databases v1_0, v1_1 and v1_0_by_1_1, empty ones, and a sharded dimension."""

    def __init__(self, directory):
        self.directory = directory
        self.server = Cluster(install("1.0", directory), directory / "server")
        self.readings = {}
        self.count = 0

    def build(self):
        self.server.start()
        self.server.connect().run("CREATE ROLE loader; CREATE ROLE stranger")
        self.fill("v1_0")
        self.create("exposed_1_0").run(EXPOSED)
        self.dump("exposed_1_0", "exposed_1_0")
        self.create("empty_1_0").run('CREATE SCHEMA "My Tools"; '
                                     'CREATE EXTENSION scd SCHEMA "My Tools"')

        self.serve(install("1.1", self.directory))
        self.create("empty_1_1").run('CREATE SCHEMA "My Tools"; '
                                     'CREATE EXTENSION scd SCHEMA "My Tools"')
        db = self.create("v1_0_by_1_1", "v1_0")
        db.run(UPDATE)
        self.keep(db)
        self.fill("v1_1", warehouse_features.build)
        self.dump("v1_1", "features", "--schema=features*")
        self.create("exposed_1_1").run(f"{EXPOSED}; {EXPOSED_BY_1_1}")
        self.dump("exposed_1_1", "exposed_1_1")
        for name, script in {"interrupted": INTERRUPTED, "unrecorded": UNRECORDED}.items():
            db = self.create(name)
            for statement in script.split(";"):
                db.run(statement)
        self.build_shards()
        self.serve(Path(shutil.which("initdb")).parent)

    def serve(self, bindir):
        self.server.disconnect()
        self.server.stop()
        self.server.bindir = bindir
        self.server.start()

    def create(self, name, template="template0"):
        self.server.disconnect()
        self.server.connect().run(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.server.connect(name)

    def fill(self, name, *builders):
        db = self.create(name)
        db.run("CREATE EXTENSION scd")
        for build in (warehouse.build, *builders):
            build(db)
        db.run(DEPENDENTS)
        self.keep(db)
        self.dump(name, f"{name}_gold", '--schema="Gold"')

    def keep(self, db):
        """Notes what the release reads, by the columns that it has, and dumps it."""
        self.readings[db.name] = {}
        for source in [*warehouse.sources(db), *READ_BY_USER]:
            columns = ", ".join(c.name for c in db.run(f"SELECT * FROM {source}").description)
            query = f"(SELECT {columns} FROM {source})"
            self.readings[db.name][query] = warehouse.rows_of(db, query)
        self.dump(db.name, db.name)

    def build_shards(self):
        table = "CREATE EXTENSION scd; CREATE TABLE d (k int, v text)"
        for i in range(2):
            self.create(f"shard_{i}").run(table)
        db = self.create("coordinator")
        db.run(f"CREATE EXTENSION postgres_fdw; {table} PARTITION BY HASH (k)")
        for i in range(2):
            db.run(f"""
                CREATE SERVER s{i} FOREIGN DATA WRAPPER postgres_fdw OPTIONS
                    (host '{self.server.directory}', port '{self.server.port}', dbname 'shard_{i}');
                CREATE USER MAPPING FOR CURRENT_USER SERVER s{i} OPTIONS (user 'postgres');
                CREATE FOREIGN TABLE d{i} PARTITION OF d FOR VALUES WITH (MODULUS 2, REMAINDER {i})
                    SERVER s{i} OPTIONS (table_name 'd')""")
        db.run("""SELECT scd_register('d', '{k}');
                  CREATE TABLE feed (n bigserial, k int, v text, t timestamptz);
                  SELECT scd_create_flow('flow', 'd', 'feed', '{"effective": "t"}', 'n')""")
        for day in (1, 9):
            db.run("CALL scd_merge('d', query => $$SELECT generate_series(1, 8) k, 'a' v$$, "
                   f"mode => 'snapshot', as_of => '2020-01-0{day} UTC')")
        db.run("""INSERT INTO feed (k, v, t) SELECT generate_series(1, 8), 'a', '2020-01-07 UTC';
                  CALL scd_run('flow')""")
        for name in ("shard_0", "shard_1", "coordinator"):
            self.dump(name, name)

    def dump(self, database, file, *options):
        self.server.tool("pg_dump", "--format=custom", "--file", f"{file}.dump", *options, database)

    def copy(self, name="template0"):
        """A database as its release left it."""
        self.count += 1
        return self.create(f"copy_{self.count}", name)

    def restore(self, file, first=""):
        db = self.copy()
        db.run(first)
        self.server.tool("pg_restore", "--exit-on-error", "--dbname", db.name, f"{file}.dump")
        return db
