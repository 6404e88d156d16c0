"""Real dbt, with its own snapshots and with the package, over one changing source."""

import re
import shutil
import subprocess

import pytest

from dbt_project import PACKAGE, Project, has_dbt

pytestmark = pytest.mark.skipif(
    not has_dbt(), reason="no dbt with the PostgreSQL adapter; name one in SCD_DBT"
)

TIMED = {"strategy": "timestamp", "updated_at": "at", "unique_key": "id"}
CHECKED = {"strategy": "check", "check_cols": "all", "unique_key": "id"}
RENAMED = {"dbt_valid_from": "since", "dbt_valid_to": "until", "dbt_is_deleted": "is_gone"}
SNAPSHOTS = {
    "timed": {
        **TIMED,
        "indexes": [{"columns": ["name"]}],
        "grants": {"select": ["pg_monitor"]},
        "post_hook": "insert into public.hooked values ('{{ this.name }}')",
    },
    "zoned": {**TIMED, "updated_at": "zoned_at", "hard_deletes": "invalidate"},
    "dated": {**TIMED, "updated_at": "day", "invalidate_hard_deletes": True},
    "listed": {
        **TIMED,
        "unique_key": ["code", "id"],
        "hard_deletes": "new_record",
        "dbt_valid_to_current": "to_date('9999-12-31', 'YYYY-MM-DD')",
        "snapshot_meta_column_names": RENAMED,
    },
    "checked": {**CHECKED, "hard_deletes": "new_record"},
    "some": {
        **CHECKED,
        "check_cols": ["name"],
        "unique_key": "lower(code) || '-' || id",
        "hard_deletes": "invalidate",
    },
}
QUERY = """select *, at at time zone 'Asia/Tokyo' as zoned_at, at::date as day
           from public.source -- it's all"""
# What happens before each run. Nothing here makes dbt damage a history.
ROUNDS = [
    """INSERT INTO source SELECT id, 'c' || id, 'n' || id, 'it''s \\', '2024-01-01 10:00:00.5'
       FROM generate_series(1, 8) id""",
    """UPDATE source SET name = NULL, at = '2024-01-12' WHERE id = 1;
       UPDATE source SET at = '2024-01-12' WHERE id = 2;
       UPDATE source SET note = 'unseen' WHERE id = 3;
       UPDATE source SET name = 'older', at = '2023-01-01' WHERE id = 4;
       DELETE FROM source WHERE id IN (5, 6);
       INSERT INTO source VALUES (9, 'c9', 'n9', NULL, '2024-01-12')""",
    """ALTER TABLE source ADD tier text, ALTER name TYPE varchar(20), ALTER code TYPE varchar(20);
       UPDATE source SET name = 'a much longer name', tier = 1, at = '2024-01-22' WHERE id = 1;
       UPDATE source SET code = 'C2', name = 'upper', at = '2024-01-22' WHERE id = 2;
       INSERT INTO source VALUES (5, 'c5', 'n5', 'back', '2024-01-22')""",
    """ALTER TABLE source DROP note;
       UPDATE source SET name = 'last', at = '2024-02-02' WHERE id IN (1, 7);
       DELETE FROM source WHERE id = 8""",
]
CLOCK = ["2024-01-05", "2024-01-15", "2024-01-25", "2024-02-05"]


def described(db, table):
    return db.rows(
        """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
           WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
        table,
    ) + db.rows(f"SELECT t::text FROM {table} t ORDER BY 1")


def succeed(project, *arguments):
    results = project.run(*arguments)
    assert [r["message"] for r in results.values() if r["status"] != "success"] == []
    return results


def messages(results):
    return {name: result["message"] for name, result in results.items()}


def using(config, **options):
    return {**config, "meta": {"scd": options}}


@pytest.fixture
def owner(db, new_role):
    """A session of the role that dbt runs as, which is no superuser."""
    role = new_role()
    db.run(f"GRANT CREATE ON DATABASE {db.name} TO {role}; GRANT CREATE ON SCHEMA public TO {role}")
    return db.session(user=role)


def project_in(directory, db, with_scd=True):
    return Project(directory, db.name, db.one("SELECT current_user"), with_scd)


def test_the_same_tables_as_dbt(owner, tmp_path):
    """The tables "mixed" change hands at every run."""
    db = owner
    db.run("""CREATE TABLE source (id int, code varchar(5), name varchar(5), note text,
                                   at timestamp);
              CREATE TABLE clock AS SELECT now()::timestamp t; CREATE TABLE hooked (name text)""")
    projects = {name: project_in(tmp_path / name, db, name == "ours") for name in ("own", "ours")}
    for turn, (change, now) in enumerate(zip(ROUNDS, CLOCK)):
        db.run(f"{change}; UPDATE clock SET t = '{now}'")
        for name, project in projects.items():
            shutil.rmtree(project.root / "snapshots", ignore_errors=True)
            project.write(
                "macros/clock.sql",
                "{% macro postgres__snapshot_get_time() %}(table public.clock){% endmacro %}",
            )
            for prefix in [name] + ["mixed"] * ((name == "ours") == (turn % 2 == 1)):
                for snapshot, config in SNAPSHOTS.items():
                    # Where scd has stayed registered, dbt cannot drop a key column to widen it.
                    if prefix != "mixed" or "code" not in str(config["unique_key"]) or turn < 2:
                        project.snapshot(f"{prefix}_{snapshot}", QUERY, config)
            succeed(project, "snapshot")
        for snapshot, config in SNAPSHOTS.items():
            expected = described(db, f"marts.own_{snapshot}")
            assert described(db, f"marts.ours_{snapshot}") == expected, (turn, snapshot)
            if "code" not in str(config["unique_key"]) or turn < 2:
                assert described(db, f"marts.mixed_{snapshot}") == expected, (turn, snapshot)

    assert db.one("SELECT count(*) FROM scd_dimensions") == 2 * len(SNAPSHOTS)
    assert (
        db.rows("SELECT * FROM scd_dimensions, scd_check(dimension) WHERE severity <> 'info'") == []
    )
    assert db.one("SELECT count(*) FROM pg_tables WHERE schemaname = 'marts'") == 3 * len(SNAPSHOTS)
    assert db.one("SELECT count(*) FROM hooked WHERE name = 'ours_timed'") == len(ROUNDS)
    assert db.one("SELECT has_table_privilege('pg_monitor', 'marts.ours_timed', 'SELECT')")
    assert db.one("""SELECT count(*) FROM pg_indexes
                     WHERE tablename = 'ours_timed' AND indexdef LIKE '%(name)'""") == db.one(
        "SELECT count(*) FROM pg_indexes WHERE tablename = 'own_timed'"
    )


def test_models_options_and_damage(owner, tmp_path):
    db = owner
    db.run("""CREATE TABLE source AS SELECT 1 id, 'a' v, 'x' email, timestamp '2024-01-01' at;
              CREATE SCHEMA marts;
              CREATE TABLE marts.damaged AS SELECT *, 'id' dbt_scd_id, at dbt_updated_at,
                  at dbt_valid_from, NULL::timestamp dbt_valid_to
              FROM source, (VALUES (1), (2)) twice""")
    project = project_in(tmp_path, db)
    query = "select * from public.source"
    native = {
        "materialized": "scd",
        "unique_key": "id",
        "scd": {"effective": "at", "type1": ["email"]},
    }
    project.model("native", query, native)
    project.write(
        "snapshots/documented.yml",
        "snapshots: [{name: leaving, description: Kept.,"
        " config: {persist_docs: {relation: true}}}]",
    )
    project.snapshot("damaged", query, TIMED)
    project.snapshot("leaving", query, {**TIMED, "indexes": [{"columns": ["v"]}]})
    results = project.run("build")
    assert "multiple_open, key (1)" in results["damaged"]["message"]
    assert (results["native"]["message"], results["leaving"]["message"]) == (
        "SCD 1 inserted",
        "SCD created",
    )
    assert db.one("SELECT obj_description('marts.leaving'::regclass)") == "Kept."

    db.run("UPDATE source SET email = 'y', at = '2024-02-01'")
    project.snapshot("damaged", query, {**TIMED, "meta": {"scd": {"repair": True}}})
    project.snapshot("leaving", query, {**TIMED, "scd": False})
    assert succeed(project, "build", "--full-refresh")["damaged"]["message"] == (
        "SCD 1 inserted, 1 closed"
    )
    assert db.rows("SELECT email, valid_from::date::text FROM marts.native") == [
        ("y", "2024-01-01")
    ]
    assert db.one("SELECT count(*) FROM marts.leaving") == 2
    assert db.one("SELECT indexdef FROM pg_indexes WHERE tablename = 'leaving'").endswith("(v)")
    assert db.one("SELECT count(*) FROM scd_dimensions") == 2


def test_installing_as_the_manual_says(owner, tmp_path):
    origin = tmp_path / "origin"
    shutil.copytree(PACKAGE, origin / PACKAGE.name)
    manual = (PACKAGE.parent / "docs/dbt.md").read_text()
    packages = re.search(r"# packages.yml\n(.*?)```", manual, re.S)[1]
    revision = re.search(r"revision: (\S+)", packages)[1]
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ["init -q", "add .", "commit -qm package", f"tag {revision}"]:
        subprocess.run([*git, *command.split()], check=True)

    project = project_in(tmp_path / "shop", owner, with_scd=False)
    shutil.rmtree(project.root / "dbt_packages")
    project.write("packages.yml", re.sub(r"git: \S+", f"git: {origin.as_uri()}", packages))
    project.write("macros/scd.sql", re.search(r"```jinja\n(.*?)```", manual, re.S)[1])
    project.snapshot("plain", "select 1 as id", using(CHECKED, audit=True))
    assert project.call("deps"), project.console
    assert messages(succeed(project, "snapshot", "--warn-error")) == {"plain": "SCD created"}
    assert "warning" not in project.console.lower()


def test_the_check_strategy(owner, tmp_path):
    db = owner
    db.run("CREATE TABLE source AS SELECT 1 id, 'a' v, 'x' w, 1 seen")
    project = project_in(tmp_path, db)
    query = "select * from public.source"
    listed = {**CHECKED, "check_cols": ["v"]}
    project.snapshot("picky", query, using(listed, reject_when="v = 'bad'"))
    project.snapshot("bounded", query, using(CHECKED, max_future="1 day"))
    project.snapshot("repeated", f"{query} union all {query}", listed)
    project.snapshot("but_seen", query, using(CHECKED, type1=["Seen"]))
    project.snapshot("only_v", query, using(listed, type1=["seen"]))
    refused = {
        "keyless": ("select null::int id, 'a' v", listed, 'key column "id" is null'),
        "twice": (query, {**CHECKED, "check_cols": ["v", "w", "V"]}, "List each column once"),
        "computed": (query, {**CHECKED, "check_cols": ["lower(v)"]}, "move expressions"),
        "both": (query, using(listed, type1=["v"]), "in check_cols too"),
        "typo": (query, using(CHECKED, type1=["sen"]), "not in the query"),
    }
    for name, (source, config, _) in refused.items():
        project.snapshot(name, source, config)
    said = messages(project.run("snapshot"))
    for name, (_, _, reason) in refused.items():
        assert reason in said.pop(name)
        (project.root / f"snapshots/{name}.sql").unlink()
    assert said == {
        **dict.fromkeys(["picky", "bounded", "repeated"], "SCD 1 inserted"),
        **dict.fromkeys(["but_seen", "only_v"], "SCD created"),
    }

    db.run("UPDATE source SET seen = 2; ALTER TABLE source ADD visits json DEFAULT '[1]'")
    project.snapshot("but_seen", query, using(CHECKED, type1=["Seen", "visits"]))
    assert messages(succeed(project, "snapshot", "-s", "but_seen")) == {"but_seen": "SCD 1 updated"}
    db.run("UPDATE source SET w = 'y', seen = 3")
    succeed(project, "snapshot", "-s", "but_seen", "only_v")
    assert db.rows("SELECT w, seen, visits FROM marts.but_seen ORDER BY dbt_valid_from") == [
        ("x", 2, [1]),
        ("y", 3, [1]),
    ]
    assert db.rows("SELECT w, seen FROM marts.only_v") == [("x", 3)]


def test_trial_runs_change_no_history(owner, tmp_path):
    db = owner
    db.run("""CREATE TABLE source AS
              SELECT id, 'a' v, timestamp '2024-01-01' + id * interval '1 day' AS at
              FROM generate_series(1, 3) id""")
    project = project_in(tmp_path, db)
    project.write(
        "models/sources.yml",
        "sources: [{name: public, tables: [{name: source, config: {event_time: at}}]}]",
    )
    query = "select * from {{ source('public', 'source') }}"
    counted = f"select 1 id, count(*) n from ({query}) counted"
    closing = {**TIMED, "hard_deletes": "invalidate"}
    native = {"materialized": "scd", "unique_key": "id"}
    project.snapshot("guarded", query, closing)
    project.snapshot("unguarded", query, using(closing, max_delete_fraction=1))
    project.snapshot("left", query, {**closing, "meta": {"scd": False}})
    project.snapshot("total", counted, CHECKED)
    project.model("whole", query, using(native, mode="snapshot", as_of="2024-02-01Z"))
    project.model("native_total", counted, native)
    sizes = {"guarded": 3, "unguarded": 3, "left": 3, "total": 1, "whole": 3, "native_total": 1}
    project.model("reader", "select id, valid_from from {{ ref('whole') }}", {})

    def stored():
        return {name: db.rows(f'TABLE marts."{name}" ORDER BY id') for name in sizes}

    succeed(project, "build", "--empty")
    assert stored() == dict.fromkeys(sizes, [])
    succeed(project, "build")
    before = stored()
    assert {name: len(rows) for name, rows in before.items()} == sizes

    db.run("UPDATE source SET v = 'b', at = at + '1 hour'; ALTER TABLE source ADD tier int")
    for flag in [["--empty"], ["--sample", "{start: '2024-01-02', end: '2024-01-03'}"]]:
        said = messages(succeed(project, "build", *flag))
        assert {said[name] for name in sizes} == {f"SCD skipped for {flag[0]}"}
        assert stored() == before


def test_new_columns_have_their_types(owner, tmp_path):
    db = owner
    db.run("CREATE TABLE source AS SELECT 1 id")
    project = project_in(tmp_path, db)
    project.snapshot("grown", "select * from public.source", CHECKED)
    succeed(project, "snapshot")
    db.run("""CREATE TYPE mood AS ENUM ('good', 'bad'); CREATE TYPE pair AS (a int, b int);
              ALTER TABLE source ADD m mood DEFAULT 'good', ADD tags text[] DEFAULT '{a}',
                  ADD p pair DEFAULT '(1,2)', ADD bits bit(3) DEFAULT '101',
                  ADD "ID" timestamp(0) DEFAULT '2024-01-01'""")
    assert messages(succeed(project, "snapshot")) == {"grown": "SCD 1 inserted, 1 closed"}
    assert described(db, "marts.grown")[5:10] == described(db, "source")[1:6]
    assert db.rows(
        'SELECT id, m, tags, p, bits, "ID" FROM marts.grown WHERE dbt_valid_to IS NULL'
    ) == db.rows("TABLE source")


def test_warnings_reach_dbt(owner, tmp_path):
    """An early hook ends the adapter's transaction, and the role has asked for no warnings."""
    db = owner
    db.run("""ALTER ROLE CURRENT_USER SET client_min_messages = error;
              CREATE TABLE source AS SELECT id, timestamp '2024-01-01' at
              FROM generate_series(1, 2) id""")
    project = project_in(tmp_path, db)
    query = "select * from public.source"
    picky = {"reject_when": "id = 2", "on_error": "reject"}
    early = {"pre_hook": {"sql": "select 1", "transaction": False}}
    project.snapshot("picky", query, using({**TIMED, **early}, **picky))
    project.snapshot("zoned", "select id, at::timestamptz from public.source", TIMED)
    project.model("native", query, using({"materialized": "scd", "unique_key": "id"}, **picky))
    project.model("calm", query, {"materialized": "scd", "unique_key": "id", **early})
    project.write(
        "models/tests.yml",
        "{snapshots: [{name: picky, data_tests: [scd.no_warnings]}], models: ["
        "{name: native, data_tests: [scd.no_warnings]},"
        "{name: calm, data_tests: [scd.no_warnings]}]}",
    )
    project.run("build", "--warn-error")
    assert db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'marts'") == [("calm",)]

    results = project.run("build")
    assert sorted(name for name, result in results.items() if result["status"] == "warn") == [
        "scd_no_warnings_native_",
        "scd_no_warnings_picky_",
    ]
    assert "PASS=5 WARN=2 ERROR=0" in project.console
    for name in ["picky", "native"]:
        assert re.search(rf"{name}: WARNING: +1 of 2 source rows .* rejected", project.console)
    assert project.console.count("Please update snapshot config") == 1


def test_an_audit_outlasts_a_wider_column_and_a_run_without_scd(owner, tmp_path):
    db = owner
    db.run("CREATE TABLE source AS SELECT 1 id, 'a'::varchar(1) v, 'x'::text note")
    project = project_in(tmp_path, db)
    project.snapshot("audited", "select * from public.source", using(CHECKED, audit=True))
    succeed(project, "snapshot")
    db.run("UPDATE source SET v = 'b'")
    succeed(project, "snapshot")
    revision = db.one("SELECT scd_revision('marts.audited')")
    db.run("""ALTER TABLE source ALTER v TYPE varchar(9), ALTER note TYPE varchar(300);
              UPDATE source SET v = 'wider'""")
    succeed(project, "snapshot", "--warn-error")
    assert db.one("SELECT v FROM marts.audited WHERE dbt_valid_to IS NULL") == "wider"

    db.run("""ALTER TABLE source ALTER v TYPE varchar(20);
              UPDATE source SET v = 'widened by dbt'""")
    for config in [{**CHECKED, "meta": {"scd": False}}, CHECKED]:
        project.snapshot("audited", "select * from public.source", config)
        succeed(project, "snapshot", "--warn-error")
    assert db.one("SELECT count(*) FROM marts.audited") == 4
    assert db.rows(
        "SELECT v, note FROM scd_at_revision(NULL::marts.audited, %s) ORDER BY v", revision
    ) == [("a", "x"), ("b", "x")]
