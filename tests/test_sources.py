"""The recipes of docs/sources.md, and the telemetry example."""

import re
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
ROWS = [
    [1, 'Acme, "the" firm; Ltd', "north", 10.5, "2024-01-01 09:00"],
    [2, "Müller C:\\new\\table \\N", "south", None, "2024-01-02"],
    [1, "Acme\nand sons", "north", 10.5, "2024-01-03T09:00:00Z"],
    [1, "Acme\nand sons", "west", 20, "2024-02-01 09:00:00+01"],
    [3, "\\.", None, 0, "2024-01-04 00:00"],
]
HISTORY = """SELECT customer_id, name, region, credit, valid_from, valid_to
             FROM {} ORDER BY customer_id, valid_from"""


def recipe(containing):
    blocks = re.findall(r"```sql\n(.*?)```", (ROOT / "docs" / "sources.md").read_text(), re.DOTALL)
    (block,) = [block for block in blocks if containing in block]
    return block


@pytest.fixture
def typed_history(db):
    """Makes dim_customer, and returns what typed staging gives in a twin of it."""
    for name in ("dim_customer", "twin"):
        db.run(f"CREATE TABLE {name} (customer_id int, name text, region text, credit numeric)")
        db.run("SELECT scd_register(%s, '{customer_id}', type1 => '{name}')", name)
    db.run("""CREATE TABLE typed
              (customer_id int, name text, region text, credit numeric, updated_at timestamptz)""")
    for row in ROWS:
        db.run("INSERT INTO typed VALUES (%s, %s, %s, %s, %s)", *row)
    db.run("CALL scd_merge('twin', 'typed', effective => 'updated_at')")
    history = db.rows(HISTORY.format("twin"))
    assert [row[:3] for row in history] == [
        (1, "Acme\nand sons", "north"), (1, "Acme\nand sons", "west"),
        (2, ROWS[1][1], "south"), (3, "\\.", None)]
    return history


def test_a_real_column_can_stand_in_for_a_field(db, typed_history):
    db.run("""CREATE TABLE landing AS SELECT to_jsonb(typed) - 'updated_at'
              || jsonb_build_object('at', extract(epoch FROM updated_at)) AS doc FROM typed""")
    db.run("""CALL scd_merge('dim_customer', json_column => 'doc', effective => 'at',
              query => $$SELECT doc, to_timestamp((doc->>'at')::float8) AS at FROM landing$$)""")
    assert db.rows(HISTORY.format("dim_customer")) == typed_history


def test_a_suggested_script_runs_from_psql(db, typed_history):
    db.run("CREATE SCHEMA crm; CREATE VIEW crm.customers AS TABLE typed")
    subprocess.run(["psql", "-Xq", "-vON_ERROR_STOP=1", db.name], input=recipe("scd_suggest"),
                   text=True, check=True)
    assert db.rows("SELECT customer_id, region FROM dim_customers WHERE is_current ORDER BY 1") == [
        (1, "west"), (2, "south"), (3, None)]


def test_the_telemetry_example(new_db, server_dir):
    db = new_db(extension=False)
    server_dir.chmod(0o777)
    subprocess.run(["psql", "-Xq", f"-vfolder={server_dir}", "-f",
                    ROOT / "examples" / "telemetry.sql", db.name], check=True)

    assert db.rows("""SELECT drone_id, to_char(valid_from, 'HH24:MI'), to_char(valid_to, 'HH24:MI'),
                             model, risk_level, battery, water_temp, wave_height
                      FROM dim_drone ORDER BY 1, 2""") == [
        ("A1", "08:00", "08:20", "gull", "low", 90, None, None),
        ("A1", "08:20", "08:30", "gull", "high", 82, None, None),
        ("A1", "08:30", None, "gull", "medium", 75, None, None),
        ("B1", "08:00", "08:20", "diver", "low", 91, Decimal("19.5"), None),
        ("B1", "08:20", None, "diver", "high", 91, Decimal("21.0"), None),
        ("C1", "08:25", None, "buoy", "low", 100, None, Decimal("1.4"))]
    assert db.one("SELECT type2 FROM scd_dimensions") == ["risk_level"]
    assert db.rows(r"""SELECT substring(reason FROM '^[^:(]*\w'), substring(reason FROM 'line \d')
                       FROM scd_rejects('dim_drone')""") == [
        ('column "battery" cannot be converted', "line 2"),
        ('key column "drone_id" is null', "line 3"),
        ("the document cannot be read", "line 4")]
    assert db.rows("SELECT * FROM scd_check('dim_drone')") == []
