"""What each role may do and see, also after an administrator's wholesale grants."""

import psycopg
import pytest
from psycopg import sql

LOAD = "CALL scd_merge('d', query => $$SELECT 4711 AS k, 'c' AS v, 'y' AS w$$)"
AUDIT_READS = ["SELECT * FROM scd_log('d')", "SELECT * FROM scd_changes('d', 0)",
               "SELECT * FROM scd_at_revision(NULL::d, 1)", "SELECT * FROM scd_rejects('d')"]
OWNERS_CALLS = ["SELECT scd_register('d', '{k}', type2 => '{v}')",
                "SELECT scd_alter('d', audit => false)", "SELECT scd_unregister('d')",
                "SELECT scd_enable_triggers('d')", "SELECT scd_disable_triggers('d')",
                "CALL scd_restore('d', 0)", "CALL scd_prune('d', audit_before => now())",
                """CALL scd_forget('d', '{"k": 4711}')""", "CALL scd_forget_actor('x', 'd')",
                """CALL scd_redact('d', '{"k": 4711}', '{"v": null}')"""]


def session_of(db, role):
    db.run(f"GRANT CREATE ON SCHEMA public TO {role}")
    session = db.session(user=role)
    session.role = role
    return session


@pytest.fixture
def owner(db, new_role):
    """No superuser. Owns d, with two versions of key 4711."""
    owner = session_of(db, new_role())
    owner.run("""CREATE TABLE d (k int, v text, w text CHECK (w <> 'bad'));
                 SELECT scd_register('d', '{k}', type2 => '{v}'), scd_enable_triggers('d')""")
    owner.run("""CALL scd_merge('d', as_of => '2020-01-01',
                                query => $$SELECT 4711 AS k, 'a' AS v, 'secret' AS w$$)""")
    owner.run("UPDATE d SET v = 'b'")
    return owner


@pytest.fixture
def other(db, new_role):
    return session_of(db, new_role())


def refusal(db, statement):
    with pytest.raises(psycopg.Error) as caught:
        db.run(statement)
    return caught.value


def assert_denied(db, *statements):
    assert {s: refusal(db, s).sqlstate for s in statements} == dict.fromkeys(statements, "42501")


def test_only_the_owner_configures(db, owner, other):
    db.run(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {other.role}")
    assert_denied(other, *OWNERS_CALLS)
    other.run(LOAD)
    for read in AUDIT_READS[1:]:
        assert other.rows(read) == owner.rows(read)
    log = "SELECT revision, operation, details #- '{arguments,query}' FROM scd_log('d')"
    assert other.rows(log) == owner.rows(log)
    assert other.rows("SELECT username FROM scd_log('d') ORDER BY revision") == [
        (owner.role,), (owner.role,), (owner.role,), (other.role,)]


@pytest.mark.parametrize("grant", ["ALL ON ALL TABLES IN SCHEMA public", "pg_write_all_data"])
def test_wholesale_grants_open_neither_catalog_nor_audit(db, owner, other, grant):
    db.run(f"GRANT {grant} TO {other.role}; GRANT pg_read_all_data TO {other.role}")
    other.run("CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
    noop = "BEFORE INSERT ON {} EXECUTE FUNCTION noop()".format
    assert_denied(
        other, "UPDATE scd_dimensions SET audit = false", "DELETE FROM scd_dimensions",
        "TRUNCATE scd_dimensions", "TRUNCATE scd_links",
        "UPDATE d_scd_log SET username = 'nobody'", "DELETE FROM d_scd_changes",
        "INSERT INTO d_scd_marks VALUES (1, now())", "TRUNCATE d_scd_state",
        f"CREATE TRIGGER mine {noop('scd_dimensions')}",
        f"CREATE OR REPLACE TRIGGER scd_protect {noop('d_scd_log')}",
        f"CREATE OR REPLACE TRIGGER \"~scd_version\" {noop('d')}",
        "CREATE TABLE mine (dimension regclass REFERENCES scd_dimensions)")


def test_own_catalog_row_reaches_no_other_table(db, owner, other):
    other.run("CREATE TABLE mine (k int); SELECT scd_register('mine', '{k}')")
    edit = "UPDATE scd_dimensions SET {} WHERE dimension = 'mine'::regclass".format
    assert_denied(other, edit("log_table = 'd_scd_log'"))
    assert refusal(other, edit("dimension = 4000000000")).sqlstate == "42P01"
    other.run(edit("partitions = '{d}'"))
    assert_denied(db, "ALTER TABLE mine ADD note text")
    assert owner.rows("SELECT * FROM scd_check('d')") == []


def test_row_security(db, owner, other):
    db.run(f"GRANT ALL ON d TO {other.role}; GRANT pg_read_all_data TO {other.role}")
    owner.run("""INSERT INTO d (k, v) VALUES (1, 'a');
                 ALTER TABLE d ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON d USING (k = 1)""")
    assert_denied(other, LOAD, *AUDIT_READS)
    assert other.rows("SELECT k FROM scd_as_of(NULL::d, 'infinity')") == [(1,)]
    assert other.rows("TABLE d_scd_changes") == []
    assert other.run("UPDATE d SET v = 'z'").rowcount == 1
    assert owner.rows("SELECT k, v FROM d ORDER BY k, valid_from") == [
        (1, "a"), (1, "z"), (4711, "a"), (4711, "b")]

    owner.run(LOAD)
    owner.run("CALL scd_restore('d', 1)")
    owner.run("ALTER TABLE d FORCE ROW LEVEL SECURITY")
    assert_denied(owner, LOAD)
    owner.run("ALTER TABLE d DISABLE ROW LEVEL SECURITY")
    other.run(LOAD)
    assert other.rows("TABLE d_scd_changes") == owner.rows("TABLE d_scd_changes") != []


def test_check_finds_side_tables_that_show_more_than_the_dimension(db, owner, other):
    db.run(f"""ALTER EVENT TRIGGER scd_on_ddl DISABLE;
               GRANT SELECT ON ALL TABLES IN SCHEMA public TO {other.role}""")
    owner.run(owner.one("""SELECT substring(hint FROM 'Run (.*)[.]') FROM scd_check('d')
                           WHERE problem = 'exposed_side_table'"""))
    assert_denied(other, "TABLE d_scd_changes")
    assert owner.rows("SELECT * FROM scd_check('d')") == []


def test_errors_show_no_unreadable_value(owner, other):
    owner.run(f"GRANT SELECT (v), INSERT, UPDATE, DELETE ON d TO {other.role}")
    assert_denied(other, LOAD, *AUDIT_READS)
    owner.run("ALTER TABLE d ADD CHECK (v <> 'b' OR is_current) NOT VALID")
    errors = [refusal(other, statement) for statement in [
        "UPDATE d SET v = 'c'", "DELETE FROM d", "UPDATE d SET k = 1", "UPDATE d SET w = 'bad'",
        "SET LOCAL scd.effective_time = '2019-01-01'; UPDATE d SET v = 'c'"]]
    owner.run("SELECT scd_disable_triggers('d')")
    errors.append(refusal(other, "UPDATE d SET valid_to = NULL WHERE v = 'a'"))
    assert [e.sqlstate for e in errors] == ["23514", "23514", "55000", "23514", "22000", "23P01"]
    for error in errors:
        assert not any(hidden in str(error) for hidden in ["4711", "secret", "2020-"]), error
    assert other.rows("SELECT * FROM scd_check('d') WHERE business_key IS NOT NULL") == []


def test_new_owner_takes_over(db, owner, other):
    db.run(f"REASSIGN OWNED BY {owner.role} TO {other.role}")
    assert_denied(owner, *OWNERS_CALLS, *AUDIT_READS)
    other.run(LOAD)
    db.run(f"ALTER TABLE d OWNER TO {owner.role}")
    owner.run("CALL scd_restore('d', 1)")
    assert owner.rows("SELECT v FROM d") == [("a",)]


def test_ddl_of_a_role_with_no_access_to_scd(new_db, new_role):
    db, role = new_db(extension=False), new_role()
    db.run(f"""ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
               CREATE EXTENSION scd; CREATE TABLE d (k int); SELECT scd_register('d', '{{k}}');
               REVOKE ALL ON ALL TABLES IN SCHEMA public FROM PUBLIC;
               REVOKE ALL ON SCHEMA public FROM PUBLIC; CREATE SCHEMA AUTHORIZATION {role}""")
    before = db.rows("SELECT xmin::text FROM scd_dimensions")
    session = db.session(user=role)
    session.run("""
        CREATE TYPE mood AS ENUM ('sad'); ALTER TYPE mood RENAME VALUE 'sad' TO 'glad';
        CREATE TABLE t (a int PRIMARY KEY, b mood) PARTITION BY HASH (a);
        CREATE TABLE p PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TRIGGER quiet BEFORE UPDATE ON t FOR EACH ROW
            EXECUTE FUNCTION suppress_redundant_updates_trigger();
        ALTER TABLE t ALTER b TYPE text; ALTER TABLE t RENAME b TO c; ALTER TABLE t DROP c;
        CREATE TEMPORARY TABLE scratch (a int); DROP TRIGGER quiet ON t; DROP TABLE scratch, t""")
    assert session.notices == []
    assert db.rows("SELECT xmin::text FROM scd_dimensions") == before


LOOK_ALIKES = """
    CREATE SCHEMA mimic;
    DO $$
    DECLARE
        o record;
    BEGIN
        FOR o IN SELECT oid, proname, pg_get_function_identity_arguments(oid) AS arguments
                 FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace AND proname ~
                     '^(now|clock_timestamp|count|m(in|ax)|format|unnest|nextval|to_jsonb|tstzrange'
                     '|array_(agg|cat|length)|cardinality|lower|jsonb?_.*|row_number|setval)$'
                   AND pg_get_function_identity_arguments(oid) !~ 'internal|cstring|"any"|OUT '
        LOOP
            EXECUTE format('CREATE FUNCTION mimic.%I(%s) RETURNS int LANGUAGE plpgsql AS %L',
                           o.proname, o.arguments, 'BEGIN RAISE ''look-alike''; END');
        END LOOP;
        FOR o IN SELECT oprname, oprleft::regtype, oprright::regtype, 'f' || oid AS function
                 FROM pg_operator WHERE oprname IN ('=', '<>', '<', '<=', '>', '>=', '+', '-', '||')
                   AND ARRAY[oprleft, oprright]::regtype[] <@
                       '{int,bigint,oid,text,boolean,timestamptz,numeric,bytea,anyenum,tid}'
        LOOP
            EXECUTE format('CREATE FUNCTION mimic.%s(%s, %s) RETURNS bool LANGUAGE plpgsql AS %L',
                           o.function, o.oprleft, o.oprright, 'BEGIN RAISE ''look-alike''; END');
            EXECUTE format('CREATE OPERATOR mimic.%s (FUNCTION = mimic.%s, LEFTARG = %s, '
                           'RIGHTARG = %s)', o.oprname, o.function, o.oprleft, o.oprright);
        END LOOP;
        FOR o IN SELECT unnest('{pg_class,pg_attribute,pg_trigger,scd_dimensions,dimensions,text,'
                               'int8,int4,oid,regclass,timestamptz,jsonb,bool,d}'::text[]) AS name
        LOOP
            EXECUTE format('CREATE TEMPORARY TABLE %I ()', o.name);
        END LOOP;
    END $$;
    SET search_path = mimic, pg_catalog"""


def test_look_alikes_on_the_search_path(db):
    db.run("""CREATE TABLE d (k int, v text, w text);
              CREATE TABLE f (k int, at timestamptz, d_key bigint);
              CREATE TABLE s AS SELECT 1 AS k, 'a' AS v, 'x' AS w, date '2020-01-01' AS at;
              CREATE TABLE landing (n serial, k int, at timestamptz);
              INSERT INTO landing (k, at) VALUES (1, '2020-02-02')""")
    misled = db.session()
    misled.run(LOOK_ALIKES)
    for statement in [
        "SELECT public.scd_register('public.d', '{k}', type2 => '{v}')",
        "CALL public.scd_merge('public.d', 'public.s', effective => 'at')",
        "UPDATE public.s SET v = 'b'",
        "CALL public.scd_merge('public.d', 'public.s', mode => 'snapshot', as_of => '2020-02-01')",
        "SELECT public.scd_link('public.f', 'd_key', 'public.d', '{k}', at => 'at')",
        "SELECT public.scd_create_flow('f', 'public.f', 'public.landing', checkpoint => 'n')",
        "CALL public.scd_run()",
        "SELECT public.scd_enable_triggers('public.d')",
        "UPDATE public.d SET v = 'c'",
        "ALTER TABLE public.d RENAME w TO x",
        "SELECT public.scd_changes('public.d', 0), public.scd_log('public.d')",
        "SELECT public.scd_check('public.d'), public.scd_revision('public.d')",
        "SELECT public.scd_as_of(NULL::public.d, 'today'), public.scd_rejects('public.d')",
        "SELECT public.scd_at_revision(NULL::public.d, 1)",
        "CALL public.scd_restore('public.d', 2)",
        "SELECT public.scd_restate('public.f')",
        """CALL public.scd_forget('public.d', '{"k": 2}', missing_ok => true)""",
        "CALL public.scd_prune('public.d', '2020-01-01', '2020-01-01')",
        "SELECT public.scd_create_views('public.d'), public.scd_diff('public.d', '2020-01-01')",
        """SELECT public.scd_history('public.d', '{"k": 1}'), public.d_as_of('2020-01-01')""",
        """CALL public.scd_correct('public.d', '{"k": 1}', '{"x": "y"}')""",
        "CALL public.scd_maintain()",
        "SELECT FROM public.scd_status, public.scd_runs",
        "ALTER TABLE public.landing ADD PRIMARY KEY (n); SELECT public.scd_track('public.landing')",
        "UPDATE public.landing SET k = 2; ALTER TABLE public.landing ADD note int",
        """CALL public.scd_redact('public.landing', '{"n": 1}', '{"k": 3}')""",
        "CALL public.scd_forget_actor('nobody', missing_ok => true)",
    ]:
        misled.run(statement)
    assert db.rows("SELECT v, scd_key = d_key FROM d, f ORDER BY valid_from") == [
        ("a", False), ("b", True)]


@pytest.mark.parametrize("stem", ['a "b"; %s %I $$ $1 \\ {,} \'--', "Ж" * 31, "NULL"])
def test_any_identifier(db, stem):
    texts = dict(zip(["v", "k", "w", "starts", "ends", "flag", "key", "d", "schema", "s", "at"],
                     [stem + suffix for suffix in ["", *"0123456789"]]))

    def run(template):
        names = {role: sql.Identifier(text) for role, text in texts.items()}
        literals = {role.upper(): sql.Literal(text) for role, text in texts.items()}
        table = sql.Identifier(texts["schema"], texts["d"])
        return db.run(sql.SQL(template).format(
            **names, **literals, table=table, TABLE=table.as_string(db.conn),
            SOURCE=names["s"].as_string(db.conn)))

    run("""CREATE SCHEMA {schema}; CREATE TABLE {table} ({k} text, {v} text, {w} text);
           CREATE TABLE {s} ({k} text, {v} text, {w} text, {at} date);
           INSERT INTO {s} VALUES ({K}, 'a', {W}, '2020-01-01'), ({K}, 'b', {W}, '2020-01-02');
           SELECT scd_register({TABLE}, ARRAY[{K}], type2 => ARRAY[{V}], valid_from => {STARTS},
                               valid_to => {ENDS}, is_current => {FLAG}, surrogate_key => {KEY});
           SELECT scd_enable_triggers({TABLE})""")
    run("CALL scd_merge({TABLE}, {SOURCE}, effective => {AT})")
    run("UPDATE {table} SET {v} = 'c'")
    assert run("SELECT {v} FROM {table} ORDER BY {starts}").fetchall() == [("a",), ("b",), ("c",)]
    assert run("SELECT * FROM scd_check({TABLE})").fetchall() == []
    assert run("SELECT DISTINCT data ->> {K} FROM scd_changes({TABLE}, 0)").fetchall() == [
        (texts["k"],)]
    run("ALTER TABLE {table} ALTER {k} TYPE varchar USING {k} || ''")
    run("CALL scd_restore({TABLE}, scd_revision({TABLE}))")
    assert run("SELECT {v} FROM scd_as_of(NULL::{table}, '2020-01-03')").fetchall() == [("b",)]
    run("CALL scd_redact({TABLE}, jsonb_build_object({K}, {K}), jsonb_build_object({W}, {V}))")
    assert run("SELECT DISTINCT {w} FROM {table}").fetchall() == [(texts["v"],)]
    run("CALL scd_forget({TABLE}, jsonb_build_object({K}, {K}))")
    assert run("TABLE {table}").fetchall() == []
    run("DROP TABLE {table}; DROP SCHEMA {schema}")


def test_a_checkpoint_tells_nothing_that_its_view_does_not_show(db, new_role):
    reader = session_of(db, new_role())
    db.run(f"""CREATE TABLE pay (n serial, salary int); INSERT INTO pay (salary) VALUES (4711);
               CREATE VIEW no_rows AS SELECT * FROM pay WHERE false;
               GRANT SELECT ON no_rows TO {reader.role}""")
    assert reader.one("SELECT scd_internal.inserters_of('no_rows', 'salary', 4711)") is None
    reader.run("CREATE VIEW own AS TABLE pay")
    for call in ("inserters_of('own', 'n', 1)", "numbering_of('own', 'n')"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.run(f"SELECT scd_internal.{call}")
    reader.run("CREATE OR REPLACE VIEW own AS TABLE own")
    with pytest.raises(psycopg.errors.InvalidObjectDefinition):
        reader.run("SELECT scd_internal.numbering_of('own', 'n')")
