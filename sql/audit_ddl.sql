-- DDL costs no revision: it is one, and a restore is refused only for what no longer fits.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET client_min_messages = warning;
CREATE SCHEMA altered;
SET search_path = altered, public;
CREATE FUNCTION feed(d regclass, since bigint = 0) RETURNS TABLE (revision bigint, change text, data jsonb) LANGUAGE sql AS $$
    SELECT revision, change_type, data - 'scd_key' FROM scd_changes(d, since)
$$;
CREATE FUNCTION story(d regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' ', revision, operation, inserted, closed, updated, deleted, details #>> '{arguments,cause}') FROM scd_log(d)
$$;

-- A value that does not fit shows as its text, stops only the restore that needs it, and is not lost.
CREATE TABLE d (k int, v text, n numeric);
SELECT scd_register('d', '{k}', scd_type => 1);
INSERT INTO d VALUES (1, 'abc', 1), (2, '007', 2);
UPDATE d SET v = k::text, n = n + 0.4;
UPDATE d SET n = k;
UPDATE d SET v = '9' WHERE k = 1;
ALTER TABLE d ALTER v TYPE int USING v::int, ALTER n TYPE numeric(3);
SELECT story('d');
SELECT * FROM feed('d');
CALL scd_restore('d', 1);
SELECT * FROM scd_at_revision(NULL::d, 2);
CALL scd_restore('d', 3);
SELECT k, v, n FROM d ORDER BY k;
ALTER TABLE d ALTER v TYPE text, ALTER n TYPE numeric;
CALL scd_restore('d', 1);
SELECT k, v, n FROM d ORDER BY k;

-- What USING does to the values is a change like any other, of keys too.
SELECT scd_revision('d') AS before \gset
ALTER TABLE d ALTER n TYPE bigint USING n * 100;
ALTER TABLE d ALTER k TYPE uuid USING md5(k::text)::uuid;
SELECT change, data FROM feed('d', :before + 1);
SELECT count(*) FROM feed('d');
CALL scd_restore('d', :before);
ALTER TABLE d ALTER k TYPE text;
CALL scd_restore('d', :before);
SELECT k, v, n FROM d ORDER BY k;
SELECT count(*) FROM scd_check('d');

-- An erasure cannot follow a key through that.
\set VERBOSITY terse
CALL scd_forget('d', '{"k": "1"}');
\set VERBOSITY default
DROP TABLE d;

-- A time without a zone fits one with a zone unless the conversion shifted it. No text is taken for another date.
CREATE TABLE d (k int, t timestamp, day text, j json);
SELECT scd_register('d', '{k}', scd_type => 1);
INSERT INTO d VALUES (1, '2024-03-04 10:00', NULL, '{"a":1}');
UPDATE d SET t = t + '1 h', day = '04.03.2024', j = '{}';
ALTER TABLE d ALTER t TYPE timestamptz, ALTER day TYPE date USING to_date(day, 'DD.MM.YYYY'), ALTER j TYPE jsonb;
SELECT * FROM feed('d', 2);
DROP TABLE d;
CREATE TABLE d (k int, t timestamp, j json);
SELECT scd_register('d', '{k}', scd_type => 1);
INSERT INTO d VALUES (1, '2024-03-04 10:00', '{"a":1}');
UPDATE d SET t = t + '1 h', j = '{"a":2}';
BEGIN;
SET LOCAL timezone = 'Europe/Berlin';
ALTER TABLE d ALTER t TYPE timestamptz;
CALL scd_restore('d', 1);
ROLLBACK;
ALTER TABLE d ALTER j TYPE jsonb;
ALTER TABLE d ALTER t TYPE timestamptz;
CALL scd_restore('d', 1);
SELECT t, j FROM d;
DROP TABLE d;

-- Labels are renamed in the past too, even if they change places.
CREATE TYPE colour AS ENUM ('red', 'blue', 'unused');
CREATE TYPE paint AS (c colour, litres int);
CREATE TABLE d (k colour, v colour, a colour[], p paint);
SELECT scd_register('d', '{k}', scd_type => 1);
INSERT INTO d VALUES ('red', 'red', '{red,blue}', '(red,1)');
UPDATE d SET p = NULL;
UPDATE d SET v = 'blue', a = NULL;
ALTER TYPE colour RENAME VALUE 'unused' TO 'spare';
SELECT k, v, a, p FROM scd_at_revision(NULL::d, 1);
ALTER TYPE colour RENAME VALUE 'red' TO 'x';
ALTER TYPE colour RENAME VALUE 'blue' TO 'red';
ALTER TYPE colour RENAME VALUE 'x' TO 'dark "blue"';
SELECT * FROM feed('d');
CALL scd_restore('d', 1);
CALL scd_restore('d', 2);
SELECT k, v, a FROM d;
DROP TABLE d;

-- A row type gets other fields, also in a key.
CREATE TABLE d (k paint, v int);
SELECT scd_register('d', '{k}', scd_type => 1);
INSERT INTO d VALUES ('(red,1)', 1);
UPDATE d SET v = 2;
ALTER TYPE paint DROP ATTRIBUTE litres, ADD ATTRIBUTE price int;
SELECT * FROM feed('d');
CALL scd_restore('d', 1);
DROP TABLE d;

-- Partitions come and go with their rows.
CREATE TABLE d (k int, v text) PARTITION BY LIST (k);
CREATE TABLE one PARTITION OF d FOR VALUES IN (1);
SELECT scd_register('d', '{k}', scd_type => 1, surrogate => 'none');
INSERT INTO d VALUES (1, 'a');
CREATE TABLE two (v text, k int NOT NULL);
INSERT INTO two VALUES ('b', 2);
ALTER TABLE d ATTACH PARTITION two FOR VALUES IN (2);
ALTER TABLE d DETACH PARTITION two CONCURRENTLY;
DROP TABLE one;
SELECT story('d');
SELECT * FROM feed('d');
SELECT * FROM scd_at_revision(NULL::d, 2) ORDER BY k;
CALL scd_restore('d', 1);
CREATE SCHEMA elsewhere CREATE TABLE one PARTITION OF altered.d FOR VALUES IN (1);
CALL scd_restore('d', 1);
TABLE d;
-- A cascade gives no chance to read them.
DROP SCHEMA elsewhere CASCADE;
CREATE ROLE regress_scd_dimension_owner;
ALTER TABLE d OWNER TO regress_scd_dimension_owner;
ALTER TABLE d DETACH PARTITION elsewhere.one;
ALTER TABLE d OWNER TO CURRENT_USER;
DROP ROLE regress_scd_dimension_owner;
-- Nor may a missing side table cost the audit.
DROP TABLE d_scd_rejects;
DROP TABLE elsewhere.one;
ALTER TABLE d DISABLE TRIGGER ALL;
SELECT scd_reattach('d');
DROP TABLE elsewhere.one;
DROP SCHEMA elsewhere;
SELECT * FROM feed('d', 5);
SELECT count(*) FROM scd_check('d');
DROP TABLE d, two;

-- All that is written while triggers are off becomes one revision.
CREATE TABLE d (k int, v text);
SELECT scd_register('d', '{k}', surrogate => 'none', is_current => NULL);
INSERT INTO d VALUES (1, 'a', '2020-01-01'), (2, 'a', '2020-01-01'), (3, 'a', '2020-01-01');
ALTER TABLE d DISABLE TRIGGER ALL;
UPDATE d SET v = 'b' WHERE k = 1;
DELETE FROM d WHERE k = 2;
CALL scd_merge('d', query => $$SELECT 3 k, 'c' v$$, as_of => '2020-02-01');
ALTER TABLE d ADD w int DEFAULT 5;
SELECT * FROM feed('d');
SELECT k, v FROM scd_at_revision(NULL::d, 1) ORDER BY k;
CALL scd_restore('d', 1);
ALTER TABLE d ENABLE TRIGGER ALL;
SELECT story('d');
SELECT * FROM feed('d', 2);
CALL scd_restore('d', 3);
CALL scd_restore('d', 1);
SELECT k, v, valid_to, (SELECT count(*) FROM d_scd_state) FROM d ORDER BY k;
DROP TRIGGER "0_scd_row" ON d;
UPDATE d SET v = 'z' WHERE k = 3;
DROP TABLE d_scd_rejects;
SELECT scd_reattach('d');
SELECT change, data FROM feed('d', 6);
SELECT count(*) FROM scd_check('d');

-- Changes that were deleted are missed, whichever table they were of.
CALL scd_merge('d', query => $$SELECT 1 k, 'a' v, 5 w, date '2021-01-01' t$$, effective => 't');
SELECT operation, inserted + closed + updated + deleted FROM scd_log('d') WHERE revision = 8;
BEGIN; DELETE FROM d_scd_changes WHERE revision = 8; CALL scd_restore('d', 7); ROLLBACK;
BEGIN; UPDATE d_scd_changes SET lines = '' WHERE revision = 7; CALL scd_restore('d', 5); ROLLBACK;
BEGIN; DELETE FROM d_scd_log WHERE revision = 7; CALL scd_restore('d', 5); ROLLBACK;
DELETE FROM d_scd_changes WHERE revision = 7;
SELECT count(*) FROM scd_changes('d', 0);
CALL scd_restore('d', 7);

DROP SCHEMA altered CASCADE;
