"""Damages a dimension at random, as its owner can, and uses it. Errors are fine; crashes are not.

SCD_DAMAGE_SEEDS=500 runs more of it, which is most telling under scripts/test --sanitize.
"""

import os
import random

import psycopg
import pytest

SIDE_TABLES = ["d_scd_marks", "d_scd_state", "d_scd_log", "d_scd_changes", "d_scd_rejects"]
OPTIONS = ["guard => 'trigger'", "guard => 'exclusion'", "surrogate => 'deterministic'",
           "type1_scope => 'all'"]
VALUES = ["NULL", "NULL", "'0'", "'-1'", "'x'", "''", "'infinity'", "'-infinity'",
          "'2024-01-03'", "'{}'", "'[]'",
          "false", "true", "E'B\\t\\\\N\\n'", "2147483647", "9223372036854775807"]
SOURCE = """query => $$SELECT (i % 4)::text k, (i % 3)::text v, i::text w,
    date '2024-01-01' + i t, i = 7 gone
    FROM generate_series({}, {}) i$$""".format
HALF = "hashtext(ctid::text) % 2 = 0"

USES = [
    "INSERT INTO d (k, v) VALUES ('1', 'n'), ('9', 'n')",
    "INSERT INTO d (k, v) VALUES (NULL, 'n')",
    "INSERT INTO d (k, v, valid_from) VALUES ('8', 'n', NULL)",
    "INSERT INTO d (k, v) VALUES ('2', 'n') ON CONFLICT DO NOTHING",
    "UPDATE d SET v = 'u'",
    "UPDATE d SET w = 'u'",
    "UPDATE d SET v = 'u'; UPDATE d SET v = '1'; DELETE FROM d; INSERT INTO d VALUES ('1', '1')",
    "UPDATE d SET k = coalesce(k || 'x', 'y')",
    "UPDATE d SET valid_to = '2030-01-01' WHERE valid_to IS NULL",
    "DELETE FROM d",
    "TRUNCATE d",
    f"""CALL scd_merge('d', {SOURCE(-3, 20)}, effective => 't', delete_when => 'gone',
                       corrections => 'apply')""",
    f"CALL scd_merge('d', {SOURCE(30, 32)}, mode => 'snapshot', max_delete_fraction => 1)",
    f"CALL scd_merge('d', {SOURCE(30, 32)}, mode => 'snapshot', effective => 't')",
    f"CALL scd_merge('d', {SOURCE(30, 33)}, reject_when => 'w = ''31''', on_error => 'reject')",
    f"CALL scd_merge('d', {SOURCE(30, 33)}, dry_run => true)",
    "CALL scd_restore('d', 1)",
    """CALL scd_forget('d', '{"k": "1"}')""",
    """CALL scd_redact('d', NULL, '{"v": null}'); CALL scd_forget_actor('postgres')""",
    "CALL scd_prune('d', now(), '2024-01-05')",
    "SELECT * FROM scd_at_revision(NULL::d, 1)",
    "SELECT * FROM scd_changes('d', 1)",
    "SELECT scd_revision('d', now()), * FROM scd_log('d'), scd_rejects('d')",
    "SELECT * FROM scd_check('d')",
]


def attempt(db, sql, done):
    done.append(sql)
    try:
        db.run("SAVEPOINT attempt")
        db.run(sql)
    except psycopg.Error as error:
        assert error.sqlstate not in (None, "XX000", "57014"), "\n".join([*done, str(error)])
        db.run("ROLLBACK TO attempt")


def damage(db, rng):
    """Some statements that do one harm."""
    tables = [t for t in ["d"] * 4 + SIDE_TABLES if db.one("SELECT to_regclass(%s)", t)]
    table = rng.choice(tables)
    (column,) = rng.choice(db.rows("""SELECT attname FROM pg_attribute
        WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum""", table))
    unguard = [f"ALTER TABLE {table} DROP CONSTRAINT {name}" for name, in db.rows(
        """SELECT conname FROM pg_constraint
           WHERE conrelid = %s::regclass AND contype <> 'n' ORDER BY 1""", table)]
    unindex = [f"DROP INDEX {name}" for name, in db.rows(
        """SELECT indexrelid::regclass::text FROM pg_index
           WHERE indrelid = %s::regclass ORDER BY 1""", table)]
    alter = f"ALTER TABLE {table} ALTER {column}"
    edit = f"UPDATE {table} SET {column} = {rng.choice(VALUES)} WHERE {HALF}"
    unseen = [f"ALTER TABLE {table} DISABLE TRIGGER USER", edit,
              f"ALTER TABLE {table} ENABLE TRIGGER USER"]
    blank = [f"{alter} DROP IDENTITY", f"{alter} DROP NOT NULL", unseen[0],
             f"UPDATE {table} SET {column} = NULL", unseen[2]]
    ddl = rng.choice([f"DROP TABLE {rng.choice(SIDE_TABLES)}", f"{alter} TYPE text",
                      f"{alter} DROP NOT NULL",
                      f"ALTER TABLE {table} DROP {column}", f"ALTER TABLE {table} ADD extra int",
                      f"TRUNCATE {table}", "SELECT scd_unregister('d')"])
    in_trigger = [
        f"""CREATE OR REPLACE FUNCTION harm() RETURNS trigger LANGUAGE plpgsql AS $harm$ BEGIN
            BEGIN EXECUTE $${ddl}$$; EXCEPTION WHEN others THEN END; RETURN NEW; END $harm$""",
        f"""CREATE TRIGGER harm {rng.choice(["BEFORE", "AFTER"])} INSERT OR UPDATE ON d
            FOR EACH ROW EXECUTE FUNCTION harm()"""]
    return rng.choice([
        [edit], unseen, unguard + unseen, unguard + blank,
        unguard + blank + [f"ALTER TABLE {table} ADD NOT NULL {column} NOT VALID"],
        unguard + unindex, [f"{alter} DROP IDENTITY", f"{alter} DROP DEFAULT"],
        [ddl], in_trigger, in_trigger,
        unguard + [unseen[0], f"INSERT INTO {table} SELECT * FROM {table}", unseen[2]],
    ])


@pytest.mark.parametrize("option", OPTIONS)
def test_a_damaged_dimension_gives_errors_and_no_crash(db, option):
    db.run(f"""CREATE TABLE d (k text, v text, w text);
        SELECT scd_register('d', '{{k}}', type2 => '{{v}}', {option});
        CALL scd_merge('d', {SOURCE(0, 9)}, effective => 't', delete_when => 'gone');
        CALL scd_merge('d', {SOURCE(12, 15)}, mode => 'snapshot', as_of => '2024-01-20',
                       reject_when => 'w = ''13''', on_error => 'reject');
        CALL scd_merge('d', {SOURCE(24, 27)}, effective => 't');
        SET statement_timeout = '30s'""")
    for seed in range(int(os.environ.get("SCD_DAMAGE_SEEDS", 6))):
        rng, done = random.Random(f"{option} {seed}"), []
        db.run("BEGIN")
        if rng.random() < 0.5:
            attempt(db, "SELECT scd_enable_triggers('d')", done)
        for _ in range(rng.randint(1, 2)):
            for sql in damage(db, rng):
                attempt(db, sql, done)
        for sql in rng.sample(USES, 12):
            attempt(db, sql, done)
        db.run("ROLLBACK")
