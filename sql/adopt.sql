-- Registration keeps the rows, history, keys and indexes that a table already has.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA adopting;
SET search_path = adopting, public;
SELECT scd_internal.install_btree_gist();

-- Rows without a period start at initial_from, and the user's triggers do not fire.
CREATE TABLE flat (k int, v text);
INSERT INTO flat VALUES (1, 'a'), (2, 'b');
CREATE FUNCTION complain() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'fired'; END$$;
CREATE TRIGGER complain BEFORE UPDATE ON flat EXECUTE FUNCTION complain();
SELECT scd_register('flat', '{k}', initial_from => '2001-02-03', surrogate => 'deterministic');
SELECT k, v, valid_from, valid_to, is_current, scd_key = scd_surrogate(k, valid_from) FROM flat ORDER BY k;

-- A history gets its flag and surrogate key.
CREATE TABLE history (k int, v text, "Since" timestamptz, until timestamptz);
INSERT INTO history VALUES (1, 'a', NULL, '2021-01-01'), (1, 'b', '2021-01-01', 'infinity'), (2, 'c', '2020-01-01', '2020-02-01');
SELECT scd_register('history', '{k}', valid_from => 'since', valid_to => 'until', open_end => 'infinity');
SELECT * FROM history ORDER BY k, "Since";
INSERT INTO history (k) VALUES (3) RETURNING "Since" = now(), until, is_current, scd_key;

-- Indexes and constraints of the right shape serve, whatever their names.
CREATE TABLE equipped (
    id serial PRIMARY KEY, k text NOT NULL, email text,
    valid_from timestamptz NOT NULL, valid_to timestamptz, is_current boolean,
    UNIQUE (k, valid_from), CHECK (valid_from < valid_to),
    EXCLUDE USING gist (tstzrange(valid_from, valid_to, '[)') WITH &&, k WITH =));
CREATE UNIQUE INDEX one_open ON equipped (k) WHERE is_current;
CREATE UNIQUE INDEX one_email ON equipped (email) WHERE valid_to IS NULL;
SELECT scd_register('equipped', '{k}', surrogate_key => 'id'), scd_enable_triggers('equipped'), scd_disable_triggers('equipped');
SELECT indexrelid::regclass FROM pg_index WHERE indrelid = 'equipped'::regclass ORDER BY indexrelid;

-- New surrogate keys start above those that were copied in, and never go back.
CREATE TABLE numbered (id serial, k int);
INSERT INTO numbered VALUES (1, 1), (40, 2);
SELECT scd_register('numbered', '{k}', surrogate_key => 'id');
INSERT INTO numbered (k) VALUES (3) RETURNING id;
ALTER SEQUENCE numbered_id_seq RESTART 1000;
SELECT scd_register('numbered', '{k}', surrogate_key => 'id');
INSERT INTO numbered (k) VALUES (4) RETURNING id;

-- Near misses of the indexes and constraints do not serve.
CREATE TABLE near (k text, valid_from timestamptz, valid_to timestamptz, PRIMARY KEY (valid_from, k),
                   EXCLUDE USING gist (k WITH =, tstzrange(valid_from, valid_to, '()') WITH &&));
CREATE INDEX ON near (k, valid_from DESC);
CREATE INDEX ON near (k text_pattern_ops, valid_from);
CREATE INDEX ON near (k COLLATE "POSIX", valid_from);
CREATE INDEX ON near (k, valid_from) WHERE k <> '';
SELECT scd_register('near', '{k}');
SELECT indexrelid::regclass, indisunique FROM pg_index WHERE indrelid = 'near'::regclass ORDER BY indexrelid OFFSET 6;

-- The user's code runs with the user's search_path.
CREATE FUNCTION inner_test(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 > 0; END';
CREATE FUNCTION outer_test(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN inner_test($1); END';
CREATE TABLE checked (k int CHECK (outer_test(k)), valid_from timestamptz);
INSERT INTO checked VALUES (1);
SELECT scd_register('checked', '{k}');
SELECT k, valid_from FROM checked;

-- A table that lost its catalog row is adopted with its side tables, and keeps versioning.
SELECT scd_enable_triggers('history');
INSERT INTO history_scd_marks VALUES (1, '2022-01-01');
DELETE FROM scd_dimensions WHERE dimension = 'history'::regclass;
DROP TABLE history_scd_state;
CREATE TABLE history_scd_state (mine text);
SELECT scd_register('history', '{k}', valid_from => 'since', valid_to => 'until', open_end => 'infinity');
SELECT triggers, marks_table, state_table, audit_from > (SELECT max(revision) FROM history_scd_log), audit_from_reason
FROM scd_dimensions WHERE dimension = 'history'::regclass;
SELECT * FROM history_scd_marks;
SELECT count(*) FROM scd_check('history');

-- Or it can be made a plain table.
DELETE FROM scd_dimensions WHERE dimension = 'checked'::regclass;
SELECT scd_unregister('checked');
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'checked'::regclass;

SET client_min_messages = warning;
DROP SCHEMA adopting CASCADE;
