"""Flows over a landing folder."""

import json
import os
import subprocess

import psycopg
import pytest

SCHEMA = "CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')"
VERSIONS = "SELECT k, v FROM d ORDER BY k, valid_from"


def create_flow(db, path, name="f", target="d", **options):
    db.run("SELECT scd_create_flow(%s, %s, options => %s)", name, target,
           json.dumps({"file": str(path), **options}))


def run(db):
    """How many rows it read."""
    db.run("CALL scd_run()")
    return db.one("SELECT sum(last_run_rows) FROM scd_flows")


@pytest.fixture
def folder(server_dir):
    folder = server_dir / "in"
    folder.mkdir()
    (folder / "b.csv").write_text("v;k\nsecond;1\n")
    (folder / "a.csv").write_text("k,v\n1,first\n")
    return folder


def test_each_file_loads_once_in_order_of_name(db, folder):
    db.run(SCHEMA)
    for name in (".c.csv", "c.csv.part", "ccsv"):
        (folder / name).write_text("k,v\n2,half")
    (folder / "old.csv").mkdir()
    create_flow(db, folder / "*.csv")
    create_flow(db, folder / "*.csv")
    assert db.one("SELECT source FROM scd_flows") == f"{folder}/*.csv"
    assert (run(db), run(db)) == (2, 0)
    (folder / "a.csv").unlink()
    (folder / "c.csv.part").rename(folder / "0.csv")
    assert run(db) == 1
    assert db.rows(VERSIONS) == [(1, "first"), (1, "second"), (2, "half")]


def test_numbers_in_names_count_by_value(db, server_dir):
    db.run(SCHEMA)
    create_flow(db, server_dir / "*.csv", mode="snapshot")
    for numbers in ([9, 10], [100]):
        for n in numbers:
            (server_dir / f"c-{n}.csv").write_text(f"k,v\n1,{n}\n")
        run(db)
    assert db.rows(VERSIONS) == [(1, "9"), (1, "10"), (1, "100")]


@pytest.mark.parametrize("name, options, is_refused", [
    ("c-{}.csv", {"mode": "snapshot"}, True),
    ("c-2024-01-0{}.csv", {"mode": "snapshot", "effective": "t"}, True),
    ("c-7-20240101T0{}00.csv", {}, True),
    ("c-{}.csv", {"mode": "snapshot", "as_of_column": "t"}, False),
    ("c-2024-01-0{}.csv", {"effective": "t"}, False)])
def test_a_late_file_never_overwrites_a_newer_one(db, server_dir, name, options, is_refused):
    def land(n):
        (server_dir / name.format(n)).write_text(f"k,v,t\n1,{n},2024-01-0{n}\n")

    db.run(SCHEMA)
    create_flow(db, server_dir / "*.csv", **options)
    land(1)
    land(3)
    run(db)
    land(2)
    if is_refused:
        (server_dir / name.format(3)).unlink()
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState,
                           match=f'"{name.format(2)}" comes late.*"{name.format(3)}"'):
            run(db)
        db.run("CALL scd_restore('d', 1)")
        land(3)
    run(db)
    assert db.rows(VERSIONS) == [(1, "1"), (1, "2"), (1, "3")]


def test_parts_and_other_series_come_in_any_order(db, server_dir):
    db.run(SCHEMA)
    create_flow(db, server_dir / "*.csv")
    for k, name in enumerate(["part-2", "part-1", "west-20240102-b", "west-20240102-a",
                              "east-20240101"]):
        (server_dir / f"{name}.csv").write_text(f"k,v\n{k},a\n")
        assert run(db) == 1


def test_a_rewind_brings_back_the_forgotten_rows_of_files(db, server_dir):
    db.run(SCHEMA)
    (server_dir / "a.csv").write_text("k,v,t\n1,b,2024-03-01\n1,a,2024-01-01\n2,a,2024-01-01\n")
    create_flow(db, server_dir / "*.csv", effective="t")
    run(db)
    db.run("""CALL scd_forget('d', '{"k": 2}'); CALL scd_rewind('d', '2024-02-01')""")
    assert (run(db), run(db)) == (3, 0)
    assert db.rows(VERSIONS) == [(1, "a"), (1, "b")]


def test_a_changed_file_is_refused_and_a_copied_one_is_not(db, folder):
    db.run(SCHEMA)
    create_flow(db, folder / "*.csv")
    run(db)
    moved = folder.rename(folder.with_name("moved"))
    os.utime(moved / "a.csv", (0, 0))
    db.run("SELECT scd_alter_flow('f', options => %s)", json.dumps({"file": f"{moved}/*.csv"}))
    assert run(db) == 0
    (moved / "a.csv").write_text("k,v\n1,FIRST\n")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match='a.csv" has changed'):
        run(db)
    (moved / "a.csv").rename(moved / "c.csv")
    assert run(db) == 1


def test_a_file_counts_as_loaded_while_its_rows_do(db, folder):
    db.run(SCHEMA)
    create_flow(db, folder / "*.csv")
    (folder / "c.csv").write_text("k,v\nx,bad\n")
    with pytest.raises(psycopg.DataError, match='line 2 of file ".*c.csv"'):
        run(db)
    (folder / "c.csv").unlink()
    assert run(db) == 2
    first = db.one("SELECT min(revision) FROM scd_log('d') WHERE operation = 'LOAD'")
    db.run("CALL scd_restore('d', %s)", first)
    assert run(db) == 1
    db.run("TRUNCATE d")
    assert run(db) == 2
    db.run("SELECT scd_drop_flow('f')")
    create_flow(db, folder / "*.csv")
    assert run(db) == 2


def test_loaded_files_outlast_a_crash_and_a_dump(cluster, new_db, folder):
    db = cluster.connect()
    db.run(SCHEMA)
    create_flow(db, folder / "a*")
    assert run(db) == 1
    (folder / "b.csv").rename(folder / "ab.csv")
    db.run("BEGIN; CALL scd_run()")
    cluster.kill()
    cluster.start()
    assert run(cluster.connect()) == 1

    copy = new_db(extension=False)
    subprocess.run(["psql", "-Xq", "-vON_ERROR_STOP=1", copy.name], check=True, text=True,
                   input=cluster.tool("pg_dump", "postgres"))
    assert run(copy) == 0
    assert copy.rows(VERSIONS) == [(1, "first"), (1, "second")]


def test_a_file_without_a_pattern_is_read_by_every_run(db, folder):
    db.run(SCHEMA)
    create_flow(db, folder / "a.csv", mode="snapshot", delete_when="v = 'gone'")
    assert run(db) == 1
    (folder / "b.csv").replace(folder / "a.csv")
    assert run(db) == 1
    assert db.rows(VERSIONS) == [(1, "first"), (1, "second")]


def test_every_run_checks_the_right(db, folder, new_role):
    role = new_role()
    db.run(f"{SCHEMA}; ALTER TABLE d OWNER TO {role}")
    user = db.session(user=role)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        create_flow(user, folder / "*.csv")
    db.run(f"GRANT pg_read_server_files TO {role}")
    create_flow(user, folder / "*.csv")
    assert run(user) == 2
    db.run(f"REVOKE pg_read_server_files FROM {role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        run(user)


def test_faults_show_when_the_flow_is_made(db, folder):
    db.run(SCHEMA)
    for path, options, message in [
            (folder / "*" / "a.csv", {}, "only that may hold"),
            (folder / "none" / "*", {}, "could not open directory"),
            (folder / "*", {"encoding": "x"}, '"encoding"'),
            (folder / "*", {"file_format": "x"}, "file_format"),
            (folder / "*", {"late": "x"}, '"late"')]:
        with pytest.raises(psycopg.Error, match=message):
            create_flow(db, path, **options)
    with pytest.raises(psycopg.Error, match="neither a source"):
        db.run("""SELECT scd_create_flow('f', 'd', 'pg_am', '{"file": "*"}')""")
    with pytest.raises(psycopg.Error, match="needs a source"):
        db.run("SELECT scd_create_flow('f', 'd')")


FACTS = SCHEMA + """; INSERT INTO d VALUES (1, 'a');
CREATE TABLE f (k int, v text, sk bigint); SELECT scd_link('f', 'sk', 'd', '{k}')"""
LINKED = "SELECT f.v, d.v FROM f JOIN d ON scd_key = sk ORDER BY 1"


def test_facts_load_from_a_file(db):
    db.run(FACTS)
    call = "CALL scd_load_facts('f', content => %s, file_format => %s, on_error => %s)"
    for content, file_format in [(b"Title\nK;v\n1;x\n1\n", "csv"),
                                 (b'{"k": 1, "v": "y"}\n\n{"K": 1}\n7\n', "json")]:
        with pytest.raises(psycopg.errors.BadCopyFileFormat, match="line 4 of the file"):
            db.run(call, content, file_format, "abort")
        db.run(call, content, file_format, "reject")
    db.run(call, b"[]", "json", "abort")
    assert db.rows(LINKED) == [("x", "a"), ("y", "a"), (None, "a")]
    assert db.rows("SELECT reason FROM scd_rejects('f')") == [
        ("line 4 of the file: the row has 1 field, but the header has 2: 1",),
        ("line 4 of the file: the document is no JSON object: 7",)]


def test_no_file_doubles_its_facts(db, folder):
    db.run(FACTS)
    create_flow(db, folder / "*.csv", target="f", on_error="reject")
    assert (run(db), run(db)) == (2, 0)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        db.run("CALL scd_load_facts('f', file => %s)", str(folder / "a.csv"))
    db.run("SELECT scd_drop_flow('f')")
    folder = folder.rename(folder.with_name("moved"))
    create_flow(db, folder / "*.csv", target="f")
    assert run(db) == 0
    (folder / "c.csv").write_text("k,v\n1,third\n")
    db.run("CALL scd_load_facts('f', file => %s)", str(folder / "c.csv"))
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="c.csv"):
        run(db)
    db.run("TRUNCATE f")
    assert run(db) == 3
    assert db.rows(LINKED) == [("first", "a"), ("second", "a"), ("third", "a")]


@pytest.mark.parametrize("first_by_hand", [False, True])
def test_a_file_that_comes_again_under_another_name_doubles_no_facts(db, server_dir, first_by_hand):
    db.run(FACTS)
    good, files = "k,v\n1,x\n1,y\n", server_dir / "*.csv"
    call = "CALL scd_load_facts('f', content => %s, on_error => 'reject')"
    create_flow(db, files, target="f", on_error="reject")
    if first_by_hand:
        db.run(call, f"{good}one,z\n".encode())
    else:
        (server_dir / "a.csv").write_text(f"{good}one,z\n")
        run(db)
    for text in f"{good}one,z\n", f"{good}1,z\n":
        (server_dir / "b.csv").write_text(text)
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="same rows.*b.csv"):
            run(db)
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="same rows"):
            db.run(call, text.encode())
    (server_dir / "b.csv").write_text("k,v\n1,z\n")
    run(db)
    assert db.rows(LINKED) == [("x", "a"), ("y", "a"), ("z", "a")]

    (server_dir / "c.csv").write_text(good)
    db.run("SELECT scd_drop_flow('f')")
    create_flow(db, files, target="f", again=True)
    assert (run(db), run(db)) == (2, 0)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="fact table"):
        create_flow(db, files, name="g", again=True)
