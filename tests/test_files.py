"""Files as people save them, and damaged ones."""

import csv
import io
import json
import os
import re
import subprocess
from pathlib import Path
from random import Random

import psycopg
import pytest

from fuzzing import damaged_bytes, damaged_text

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = int(os.environ.get("SCD_FUZZ_ROUNDS", 15))
SEED = os.environ.get("SCD_FUZZ_SEED", "1")

HEADER = ["k", "v", "w"]
ROWS = [(1, 'Zoë, "the" firm; Ltd|x', "two\nlines"), (2, "C:\\new \\N", None), (3, "\\.", "€")]
STORED = "SELECT k, v, w FROM d WHERE is_current ORDER BY k"
REASONS = "SELECT reason FROM scd_rejects('d')"


def csv_text(rows=ROWS, header=HEADER, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return file.getvalue()


def documents(**more):
    return [{**dict(zip(HEADER, row)), **more} for row in ROWS]


def json_lines(end="\n", **more):
    return "".join(json.dumps(document) + end for document in documents(**more))


@pytest.fixture
def load(db):
    db.run("CREATE TABLE d (k int, v text, w text); SELECT scd_register('d', '{k}')")

    def run(content, **options):
        arguments = "".join(f", {name} => %s" for name in options)
        db.run(f"CALL scd_merge('d', content => %s{arguments})",
               content.encode() if isinstance(content, str) else content, *options.values())
        return db.rows(STORED)
    return run


def refusal(call, *arguments, **options):
    with pytest.raises(psycopg.Error) as caught:
        call(*arguments, **options)
    return f"{caught.value.sqlstate} {caught.value}"


def test_files_as_they_are_saved(db, load):
    body = csv_text().partition("\n")[2]
    for text in [
            csv_text(), csv_text().rstrip(), "\ufeff" + csv_text(lineterminator="\r\n"),
            *(csv_text(delimiter=delimiter) for delimiter in ";\t|"),
            "sep=;\r" + csv_text(delimiter=";"), "k,v,w\r\r\n \n,,\n" + body + "\n\n",
            'Customers, "March\n\n"k" is the key,,\n' + csv_text(), ' K , "V" ,W\n' + body,
            csv_text([(*row, None) for row in ROWS], [*HEADER, ""]),
            csv_text([(*row, None) for row in ROWS]),
            csv_text([(0, *reversed(row), 1, 2) for row in ROWS], ["", "w", "v", "k", "x", "x"]),
            csv_text(ROWS[:1]) + "\ufeff" + csv_text(ROWS[1:], ["K", "v", "w"]),
            "\n" * 100 + csv_text()]:
        assert load(text) == ROWS, text
        db.run("TRUNCATE d")
    for text in [json_lines(), "\ufeff" + json_lines("\r\n \r\n").rstrip(), json_lines(doc="\0"),
                 json_lines(x={"y": ["\0", "},"]}), json.dumps(documents(x="]\0"), indent=2)]:
        assert load(text, file_format="json") == ROWS, text
        db.run("TRUNCATE d")
    assert load(csv_text().encode("cp1252"), encoding="windows-1252") == ROWS
    assert load(csv_text(header=["Id", "v", "w"]), rename='{"id": "k"}') == ROWS
    assert load("k,v,w") == load("[ ]", file_format="json") == load("", file_format="json") == ROWS
    assert load('k, v, w\n1, " a", b\nk, v, w')[0] == (1, " a", "b")
    assert load('k,v,w\n1,"",\n')[0] == (1, "", None)


def test_refusals_name_the_cause(db, load):
    as_json = {"file_format": "json"}
    for content, options, expected in [
            (csv_text().encode("cp1252"), {}, "22021 line 2 of the file.*encoding =>"),
            (csv_text().encode("utf-16"), {}, "22021.*UTF-16"),
            (csv_text().encode("utf-16-le"), {}, "22021.*UTF-16"),
            ("\ufeff" + csv_text(), {"encoding": "LATIN1"}, "22021.*mark of UTF-8"),
            (csv_text(), {"encoding": "UTF-16"}, '22023.*"encoding"'),
            (csv_text(), {"file_format": "xlsx"}, '22023.*"file_format"'),
            (csv_text(), {"query": "SELECT 1"}, "22023.*exactly one"),
            ("", {}, "22P04 the file is empty"),
            (json_lines(), {}, "42703.*file_format => 'json'"),
            (csv_text(header=["kk", "v", "w"]), {}, '42703.*column "k".*rename'),
            ("title\n" * 101 + csv_text(), {}, "42703.*100 lines"),
            ("k,v,w,v\n", {}, '42702.*"v" twice'),
            ("k,v,w\n1,a,p\nk,w,v\n2,q,b", {"on_error": "reject"}, "22P04 line 3.*another order"),
            ("k" + ",x" * 1600, {}, "54011"),
            ("k,v,w\n1,a," + "x" * 17_000_000, {}, "54000 the row in line 2.*16 MB"),
            (csv_text() + "4,a\n", {}, "22P04 line 6 of the file: the row has 2 fields, but.* 3"),
            ("k,v,w\n1,Smith, John,\n", {}, "22P04 line 2.*4 fields"),
            (csv_text() + "\r\nx,a,b", {}, "22P02.*Source row in line 7 of the file"),
            (json_lines() + '{"k": 4', as_json, "22P04 line 4.*ended unexpectedly"),
            (json_lines(v="\0"), as_json, "22P04 line 1.*u0000"),
            (json.dumps(documents())[:-1], {**as_json, "on_error": "reject"}, "22P04.*bracket"),
            ('[{"k": 1}\n{"k": 2}]', as_json, "22P04.*line 2.*comma"),
            ("[]\n[]", as_json, "22P04.*more text")]:
        assert re.match(expected, refusal(load, content, **options), re.DOTALL)
    assert db.rows(STORED) == []


def test_stray_quotes_merge_no_rows(db, load):
    lines = ["k,v,w", '1,5" pipe,p', '2,7",p', "\\.", '3,"open,p', "4,b,q", '5,"a, b",p',
             '6,"Big" Joe,p', '7,",p', '8,b",p', '9,"open,p', "10,b,q"]
    assert load("\n".join(lines), on_error="reject") == [
        (1, '5" pipe', "p"), (2, '7"', "p"), (4, "b", "q"), (5, "a, b", "p"), (8, 'b"', "p"),
        (10, "b", "q")]
    assert [reason.partition(": ")[2] for (reason,) in db.rows(REASONS)] == [
        f"{lines[n - 1]} (line {n} of the file)" for n in (4, 5, 8, 9, 11)]


def test_a_ragged_row_ends_no_key(db, load):
    snapshot = {"mode": "snapshot", "on_error": "reject", "max_delete_fraction": 1}
    before = load("k,v,w\n1,a,p\n2,b,q\n3,c,r")
    assert load("k,v,w\n1,a,p\n2,b", **snapshot) == before[:2]
    assert refusal(load, "v,k,w\na,1,p\nb,7,2,q", **snapshot).startswith("22000")
    load("v,k,w\nsecret,7,2,q", on_error="reject")
    db.run("""CALL scd_forget('d', '{"k": 2}')""")
    assert db.rows(REASONS) == []


def test_other_arguments_apply(db, load):
    load("k;v;w;op;price\n1;a;p;;1,5\n2;b;q;;\n", new_columns="add", delete_when="op = 'D'",
         formats='{"price": "decimal_comma"}')
    load('{"k": 1, "z": true}\n{"k": 2, "op": "D"}', file_format="json", new_columns="add",
         missing_columns="keep", delete_when="doc->>'op' = 'D'")
    load("k\n3\n", missing_columns="null", dry_run=True)
    assert db.rows("SELECT k, price::text, z FROM d WHERE is_current") == [(1, "1.5", True)]


def test_a_server_file_needs_the_right(db, load, server_dir, new_role):
    path, role = server_dir / "a.csv", new_role()
    path.write_text(csv_text())
    call = "CALL scd_merge('d', file => %s)"
    db.run(f"GRANT ALL ON d TO {role}")
    user = db.session(user=role)
    assert refusal(user.run, call, str(path)).startswith("42501")
    db.run(f"GRANT pg_read_server_files TO {role}")
    user.run(call, str(path))
    assert db.rows(STORED) == ROWS
    os.mkfifo(server_dir / "pipe")
    for name, sqlstate in [("pipe", "42809"), (".", "42809"), ("*.csv", "58P01")]:
        assert refusal(user.run, call, str(server_dir / name)).startswith(sqlstate)


def test_the_psql_line_of_the_manual(db, load, server_dir):
    (server_dir / "customers.csv").write_text(csv_text())
    script = re.search(r"```sql\n(\\set .*?)```", (ROOT / "docs/sources.md").read_text(), re.S)
    subprocess.run(["psql", "-Xq", "-vON_ERROR_STOP=1", db.name], cwd=server_dir, check=True,
                   input=script[1].replace("dim_customer", "d"), text=True)
    assert db.rows(STORED) == ROWS


@pytest.mark.parametrize("encoding, name", [("utf-8", "UTF8"), ("shift_jis", "SJIS")])
def test_random_values_come_through(db, load, encoding, name):
    """Long enough for characters, quotes and line ends to fall on the edges of chunks."""
    random = Random(SEED)
    rows = [(k, *("".join(random.choices(["表", "ポ", '"', "| ", "\r\n", "\n", " ", "a"],
                                         k=random.randint(1, 200))) for _ in "vw"))
            for k in range(1500)]
    text = csv_text(rows, delimiter="|", lineterminator="\r\n")
    assert load(text.encode(encoding), encoding=name) == rows
    db.run("TRUNCATE d")
    text = json.dumps([dict(zip(HEADER, row)) for row in rows], ensure_ascii=False)
    assert load(text.encode(encoding), encoding=name, file_format="json") == rows


@pytest.mark.parametrize("file_format, text", [
    ("csv", "title\n" + csv_text()), ("csv", csv_text(delimiter=";", quoting=csv.QUOTE_ALL)),
    ("json", json_lines(x=["\0"])), ("json", json.dumps(documents(x={"y": "\0"}), indent=1))],
    ids=["plain", "quoted", "lines", "array"])
def test_damaged_files_give_a_result_or_a_users_error(load, file_format, text):
    random = Random(SEED)
    loaded = 0
    for _ in range(ROUNDS * 10):
        content = damaged_text(random, text).encode()
        if random.random() < 0.2:
            content = damaged_bytes(random, content)
        try:
            load(content, file_format=file_format, on_error=random.choice(["abort", "reject"]),
                 encoding=random.choice(["UTF8", "UTF8", "WIN1252", "SJIS", "GB18030"]),
                 dry_run=True)
            loaded += 1
        except psycopg.Error as error:
            assert error.sqlstate[:2] in ("21", "22", "23", "42", "54"), content
    assert 0 < loaded < ROUNDS * 10


def test_a_suggested_script_has_types_and_formats(db, server_dir):
    path = server_dir / "Shops.2024.csv"
    path.write_text("Shops, March\n\nshop_id;zip;rent;size;open;since;t;updated_at\n"
                    "1;01234;1.200,50;1,234;true;2024-02-03;2024-02-30;25.03.2024 10:00\n"
                    "2;99999;7;;FALSE;;2024-02-03;01.02.2024 10:00\nragged\n")
    script = db.one("SELECT scd_suggest(file => %s)", str(path))
    path.write_text(path.read_text().replace("ragged", ""))
    db.run(script)
    assert db.rows("""SELECT shop_id, zip, rent::float8, size::float8, open, since::text, t,
                             valid_from::date::text FROM dim_shops ORDER BY 1""") == [
        (1, "01234", 1200.5, 1.234, True, "2024-02-03", "2024-02-30", "2024-03-25"),
        (2, "99999", 7, None, False, None, "2024-02-03", "2024-02-01")]

    path.write_text('{"id": 1, "tags": [1]}\n{"ID": 2, "is_deleted": true}\n')
    db.run(db.one("SELECT scd_suggest(NULL, 'j', file => %s, file_format => 'json')", str(path)))
    assert db.rows("SELECT id, tags FROM j") == [(1, [1])]
    db.run(db.one("SELECT scd_suggest(content => %s)", b"id,v\n1,a\n2,b"))
    assert db.rows("SELECT id, v FROM dim_file") == []
    assert db.rows("SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()") == []


@pytest.mark.parametrize("name, first, later, columns, expected", [
    ("quoted.csv", '"id","v","deleted_at"\n"1","a",""\n"2","b","2024-01-01"', None, "id", ["1"]),
    ("flag.csv", 'id,v,deleted\n1,a,""\n2,b,true', None, "id", ["1"]),
    ("blank.json", '[{"id": 1, "deleted_at": ""}, {"id": 2, "deleted_at": "2024-01-01"}]', None,
     "id", ["1"]),
    ("never.csv", "id,deleted_at\n1,1970-01-01\n2,1970-01-01", None, "id", ["1", "2"]),
    ("far.csv", "id,deleted_at\n1,9999-12-31\n2,", None, "id", ["1", "2"]),
    ("codes.csv", "id,zip,Phone\n1,90210,4915", "id,zip,Phone\n1,01234,+4915", 'zip, "Phone"',
     ["01234 +4915", "90210 4915"]),
    ("index.csv", ",id,v\n0,1,a\n1,2,b", ",id,v\n0,2,b\n1,1,a", "id, v", ["1 a", "2 b"]),
    ("batch.csv", "id,v,batch_id,load_ts\n1,a,1,2024-01-01",
     "id,v,batch_id,load_ts\n1,a,2,2024-01-02", "id, batch_id", ["1 2"]),
    ("comma.csv", "id;price;grams;n\n1;1,5;1.250;-7", None, "price, grams, pg_typeof(n)",
     ["1.5 1250 bigint"]),
    ("prices.csv", "sku;price;valid_from;valid_to\nA;1;01.01.2024;31.01.2024\n"
     "A;2;01.02.2024;31.12.9999\nB;3;01.02.2024;29.02.2024", None,
     "price, valid_from::date, valid_to::date",
     ["1 2024-01-01 2024-02-01", "2 2024-02-01", "3 2024-02-01 2024-03-01"]),
    ("days.csv", "snapshot_date,id,updated_at\n2024-01-01,1,2020-01-01\n2024-01-01,2,2020-01-01",
     "snapshot_date,id,updated_at\n2024-01-02,1,2020-01-01\n2024-01-03,1,2020-01-01",
     "id, valid_from::date, valid_to::date", ["1 2024-01-01", "2 2024-01-01 2024-01-02"])])
def test_a_suggested_load_reads_usual_exports(db, server_dir, name, first, later, columns,
                                              expected):
    path = server_dir / name
    path.write_text(first)
    script = db.one("SELECT scd_suggest(NULL, 's', file => %s, file_format => %s)",
                    str(path), path.suffix[1:])
    db.run(f"SET timezone = UTC; {script}")
    path.write_text(later or first)
    db.run(script[script.index("CALL "):])
    assert db.rows(f"SELECT concat_ws(' ', {columns}) FROM s ORDER BY 1") == [
        (row,) for row in expected]
