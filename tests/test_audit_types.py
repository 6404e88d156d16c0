"""What the trail stores comes back exactly, whatever the type and the sessions' settings."""

import pytest

VALUES = {
    "boolean": ["t"],
    '"char"': ["\\", "\\377"],
    "smallint": ["-32768"],
    "bigint": ["-9223372036854775808"],
    "real": ["1.1754944e-38", "-0", "NaN"],
    "float8": ["0.30000000000000004", "5e-324", "-Infinity"],
    "numeric": ["1.500", "NaN", "1e-40"],
    "money": ["-1234.56"],
    "text": ["", "\\N", "a\tb\nc\rd\\", "é😀", "\\\\t", "xyz" * 40000],
    "char(5)": ["a"],
    "varchar(5)": ["a  "],
    "name": ["a b"],
    "bytea": ["\\x00095c0aff", ""],
    "bit(3)": ["101"],
    "varbit": [""],
    "date": ["2024-02-03", "0044-03-15 BC", "infinity"],
    "time": ["24:00"],
    "timetz": ["01:02:03.000004+05:45"],
    "timestamp": ["2024-02-03 04:05:06.000007"],
    "timestamptz": ["1890-02-03 04:05:06+00", "-infinity"],
    "interval": ["-1 day -2 hours", "-1 year +2 days -3 hours", "24 hours"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "json": ['{"a": 1,\n\t"a": 2}', '"\\u0000"', "null", "1e1000000", '"\\ud800"'],
    "json[]": ['{"\\"\\\\u0000\\""}'],
    "jsonb": ["null", '{"a": [1.0, null]}'],
    "jsonpath": ["$.a ? (@ > 1)"],
    "inet": ["10.1.2.3/8"],
    "cidr": ["10.0.0.0/8"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "point": ["(0.1,0.30000000000000004)"],
    "polygon": ["((0,0),(1,0.1),(2,0))"],
    "circle": ["<(1,2),0.1>"],
    "tsvector": ["'a b':1A c:2"],
    "tsquery": ["a & !b"],
    "pg_lsn": ["16/B374D848"],
    "regclass": ["elsewhere.pair"],
    "int[]": ["[0:1]={1,NULL}", "{{1,2},{3,4}}", "{}"],
    "text[]": ['{"NULL",NULL,"a\tb",""}'],
    "tstzrange": ["empty", "[2024-02-03 00:00+00,)"],
    "nummultirange": ["{[1.0,2),(3,)}"],
    "mood": ["so\tso"],
    "positive": ["1"],
    "elsewhere.pair": ["(,)", '(2024-02-03,"""\\\\u0000""")'],
    "citext": ["MiXed"],
}

WRITER = """SET datestyle = 'SQL, DMY'; SET intervalstyle = sql_standard;
    SET extra_float_digits = -9;
    SET timezone = 'Asia/Kolkata'; SET bytea_output = escape; SET search_path = elsewhere, public"""
READER = """SET datestyle = 'Postgres, MDY'; SET intervalstyle = iso_8601; SET array_nulls = off;
    SET timezone = 'America/St_Johns'; SET xmloption = document"""


def binary_image(db, source):
    return db.rows(f"SELECT record_send(x) FROM {source} x ORDER BY 1")


def test_values_come_back_exactly(db):
    db.run("""
        CREATE EXTENSION citext; CREATE SCHEMA elsewhere;
        CREATE TYPE mood AS ENUM (E'so\\tso'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE TYPE elsewhere.pair AS (day date, doc json)""")
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(VALUES))
    db.run(f"CREATE TABLE d (k serial, {columns})")
    for n, texts in enumerate(VALUES.values()):
        for text in texts:
            db.run(f"INSERT INTO d (c{n}) VALUES (%s)", text)
    db.run("SELECT scd_register('d', '{k}')")
    original = binary_image(db, "d")
    writer, reader = db.session(), db.session()
    writer.run(WRITER)
    reader.run(READER)

    for damage in ["DELETE FROM d", "TRUNCATE d", "UPDATE d SET c0 = false"]:
        writer.run(damage)
        assert binary_image(db, "d") != original
        assert binary_image(db, "scd_at_revision(NULL::d, 0)") == original
        assert db.one("SELECT count(*) FROM scd_changes('d', scd_revision('d'))") >= len(original)
        reader.run("CALL scd_restore('d', 0)")
        assert binary_image(db, "d") == original


@pytest.mark.parametrize("type_, key, respelled, other", [
    ("citext", "Ann", "ANN", "Bob"),
    ("numeric", "1.0", "1.00", "2"),
    ("char(4)", "a", "a ", "b"),
    ("varchar(4)", "a\t\\", "a\t\\", "a"),
    ("interval", "1 day", "24 hours", "2 days"),
    ("level", "low", "low", "high"),
    ("int[]", "{1,2}", "{1,2}", "{1}"),
])
def test_keys_are_told_apart_by_their_type(db, type_, key, respelled, other):
    db.run("""CREATE EXTENSION citext; CREATE TYPE levels AS ENUM ('low', 'high');
              CREATE DOMAIN level AS levels""")
    db.run(f'CREATE TABLE d (n int, "The key" {type_}, v text)')
    db.run("INSERT INTO d VALUES (1, %s, 'a'), (1, %s, 'b')", key, other)
    db.run("""SELECT scd_register('d', '{The key, n}', scd_type => 1)""")
    original = binary_image(db, "d")

    db.run("""UPDATE d SET "The key" = %s, v = 'c' WHERE v = 'a'""", respelled)
    db.run("CALL scd_restore('d', 0)")
    assert binary_image(db, "d") == original

    db.run("CALL scd_forget('d', jsonb_build_object('n', 1, 'the key', %s::text))", respelled)
    assert db.rows("SELECT v FROM scd_at_revision(NULL::d, 0)") == [("b",)]
    assert db.rows("SELECT * FROM scd_changes('d', 0)") == []


def test_virtual_columns_are_computed(db):
    if db.conn.info.server_version < 180000:
        pytest.skip("virtual columns came with PostgreSQL 18")
    db.run("""
        CREATE TABLE d (k int, v int, twice int GENERATED ALWAYS AS (2 * v) VIRTUAL);
        INSERT INTO d VALUES (1, 1), (2, 2); SELECT scd_register('d', '{k}');
        UPDATE d SET v = 5 WHERE k = 1""")
    assert db.rows("SELECT twice FROM scd_at_revision(NULL::d, 0) ORDER BY k") == [(2,), (4,)]
    assert db.rows("SELECT data->'twice' FROM scd_changes('d', 1)") == [(2,), (10,)]
    db.run("CALL scd_restore('d', 0)")
    assert db.rows("SELECT twice FROM d ORDER BY k") == [(2,), (4,)]


def test_a_standby_reads_the_audit(cluster):
    primary = cluster.connect()
    primary.run("""
        CREATE TABLE d (k int, v text); INSERT INTO d VALUES (1, 'a');
        SELECT scd_register('d', '{k}'); UPDATE d SET v = 'b'""")
    standby = cluster.standby()
    standby.catch_up_with(cluster)
    db = standby.connect()
    assert db.one("SELECT scd_revision('d')") == 1
    assert db.rows("SELECT operation FROM scd_log('d')") == [("REGISTER",), ("UPDATE",)]
    assert db.rows("SELECT data->>'v' FROM scd_changes('d', 0)") == [("a",), ("b",)]
    assert db.rows("SELECT v FROM scd_at_revision(NULL::d, 0)") == [("a",)]


def test_the_changes_of_one_revision_do_not_spill_large_values(db):
    db.run("""CREATE TABLE large (k int, v text);
              SELECT scd_register('large', '{k}', type1 => '{v}');
              INSERT INTO large (k, v, valid_from)
              SELECT k, repeat('0', 200000), '2024-01-01' FROM generate_series(1, 10) k""")
    for digit in "1234":
        db.run("UPDATE large SET v = repeat(%s, 200000)", digit)
    db.run("SET work_mem = '64kB'; SET temp_file_limit = '1MB'")
    assert db.rows("""SELECT change_type, left(data->>'v', 1), length(data->>'v'), count(*)
                      FROM scd_changes('large', 3, 3) GROUP BY 1, 2, 3 ORDER BY 2""") == [
        ("update_preimage", "1", 200000, 10), ("update_postimage", "2", 200000, 10)]


def test_a_new_expression_is_a_revision(db):
    if db.conn.info.server_version < 170000:
        pytest.skip("SET EXPRESSION came with PostgreSQL 17")
    db.run("""CREATE TABLE d (k int, v int, g int GENERATED ALWAYS AS (2 * v) STORED);
        SELECT scd_register('d', '{k}'); INSERT INTO d VALUES (1, 1); UPDATE d SET v = 2;
        ALTER TABLE d ALTER g SET EXPRESSION AS (3 * v)""")
    assert db.rows("SELECT data -> 'g' FROM scd_changes('d', 0)") == [(2,), (2,), (4,), (4,), (6,)]
    db.run("CALL scd_restore('d', 1)")
    assert db.rows("SELECT v, g FROM d") == [(1, 3)] and db.rows("SELECT scd_check('d')") == []
