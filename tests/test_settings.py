"""One life under random session settings stores what it stores under the default ones."""

import json
import random

import pytest

SETTINGS = {
    "datestyle": ["ISO, DMY", "ISO, YMD", "German", "SQL, MDY", "Postgres, DMY"],
    "timezone": ["Asia/Kolkata", "America/St_Johns", "Pacific/Kiritimati"],
    "intervalstyle": ["sql_standard", "iso_8601", "postgres_verbose"],
    "extra_float_digits": ["-12", "0", "3"],
    "bytea_output": ["hex", "escape"],
    "array_nulls": ["on", "off"],
    "quote_all_identifiers": ["on", "off"],
    "timezone_abbreviations": ["Default", "Australia", "India"],
    "search_path": ["public", "other, public", "other, public, pg_catalog"],
}
SCHEMA = """
    CREATE SCHEMA other; CREATE TABLE other.thing ();
    CREATE TABLE d (k text, born date, seen timestamp, at timestamptz, days date[], wait interval,
                    cost money, stay tsrange, shown text);
    SELECT scd_register('d', '{k,born}', time_zone => 'Europe/Berlin');
    CREATE TABLE f (k text, born date, t timestamptz, clock time, shown text, sk bigint);
    SELECT scd_link('f', 'sk', 'd', '{k,born}', 't', missing => 'infer')"""
BIRTHDAYS = ["1990-03-25", "25.03.1990", "03/25/1990", "25 Mar 1990", "13.01.1985"]
TEXTS = {
    "seen": ["2024-03-04T23:30-05:00", "13/02/2024 9:30 PM", "2024-03-04 10:00 GMT+01"],
    "at": ["2024-07-01 12:00", "14.02.2024", "2024-03-04 10:00 UTC"],
    "days": ["{25.03.2024,NULL}", "{03/25/2024}"],
    "wait": ["1 mon", "30 days", "-1 days +02:00", "P1DT2H"],
    "cost": ["1.50", "$2"],
    "stay": ["[25.03.2024,2024-04-01T00:00Z)", "empty"],
}
TYPED = ["date '2024-03-04'", "timestamptz '2024-03-04 23:30Z'", "1 / 3::float8", "'A'::bytea",
         "interval '1 day 2 hours'", "ARRAY[timestamp '2024-03-04 10:00']",
         "'other.thing'::regclass"]


def steps(rng):
    """Statements with their arguments, one for each day."""
    for day in range(1, 29):
        key = {"k": "2024-03-04", "born": rng.choice(BIRTHDAYS)}
        texts = {name: rng.choice(choices) for name, choices in TEXTS.items()}
        now = f"2024-05-{day:02} 12:00Z"
        given = f"date '2024-03-04' k, '{key['born']}' born, {rng.choice(TYPED)} shown"
        columns = ", ".join(f"'{text}' AS {name}" for name, text in texts.items())
        yield rng.choice([
            ("CALL scd_merge('d', as_of => %s, query => %s)", now, f"SELECT {given}, {columns}"),
            ("CALL scd_merge('d', effective => 't', json_column => 'doc', query => %s)",
             f"SELECT '{json.dumps({**key, **texts, 'shown': 1.5, 't': now[:-1]})}' doc"),
            ("""CALL scd_merge('d', as_of => %s, query => %s, reject_when => 'true',
                               on_error => 'reject')""", now, f"SELECT {given}, {columns}"),
            ("""CALL scd_merge('d', as_of => %s, query => %s, missing_columns => 'keep',
                               missing_values => '{2024-03-04}')""", now, f"SELECT {given}"),
            ("""CALL scd_merge('d', mode => 'snapshot', as_of => %s, scope => %s,
                               max_delete_fraction => 1, missing_columns => 'keep',
                               query => 'SELECT k, born FROM d LIMIT 0')""",
             now, json.dumps({"born": key["born"]})),
            ("CALL scd_load_facts('f', query => %s)",
             f"SELECT {given}, timestamp '{now}' t, timestamptz '{now}' clock"),
            ("CALL scd_correct('d', NULL, %s)", json.dumps(dict([rng.choice([*texts.items()])]))),
        ])
    yield "CALL scd_forget('d', %s)", json.dumps({"k": "2024-03-04", "born": BIRTHDAYS[-1]})


def live(db, seed, settings):
    rng = random.Random(seed)
    session = db.session()
    db.run(SCHEMA)
    for step in steps(random.Random(seed)):
        for name, choices in settings.items():
            session.run("SELECT set_config(%s, %s, false)", name, rng.choice(choices))
        session.run(*step)
    stored = [db.rows(f"SELECT x::text FROM {table} x ORDER BY 1")
              for table in ("d", "f", "d_scd_marks", "d_scd_state", "scd_rejects('d')")]
    db.run("DROP TABLE f, d; DROP SCHEMA other CASCADE")
    return stored


@pytest.mark.parametrize("seed", range(3))
def test_no_setting_changes_what_is_stored(db, seed):
    expected = live(db, seed, {})
    assert expected[0] and expected[1]
    assert live(db, seed, SETTINGS) == expected
