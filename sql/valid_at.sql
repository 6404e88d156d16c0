-- scd_valid_at refuses inclusive ends, whose last day it would miss.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA ends;
SET search_path = ends, public;
CREATE TABLE days (k int, valid_from date, valid_to date) PARTITION BY LIST (k);
CREATE TABLE all_days PARTITION OF days DEFAULT;
INSERT INTO days VALUES (1, '2020-01-01', '2020-01-31');
CREATE TABLE seconds (k int);
SELECT scd_register('days', '{k}', inclusive_end => true, guard => 'trigger'), scd_register('seconds', '{k}', inclusive_end => true, grain => 'second');
CREATE VIEW renamed AS SELECT valid_to AS until, valid_from AS since FROM days;

SELECT k FROM days WHERE scd_valid_at(valid_from, valid_to, '2020-01-31');
SELECT k FROM all_days WHERE scd_valid_at(valid_from, valid_to, date '2020-01-31');
SELECT k FROM seconds WHERE scd_valid_at(valid_from, valid_to, now());
SELECT k FROM seconds WHERE scd_valid_at(valid_from, valid_to, current_date);
SELECT FROM renamed WHERE scd_valid_at(since, until, '2020-01-31');
SELECT (SELECT scd_valid_at(valid_from, valid_to, '2020-01-31')) FROM days;
SELECT FROM (SELECT * FROM days JOIN (SELECT 1 AS k) one USING (k) LIMIT 1) d WHERE scd_valid_at(valid_from, valid_to, '2020-01-31');
WITH d AS MATERIALIZED (TABLE days) SELECT k FROM d WHERE scd_valid_at(valid_from, valid_to, '2020-01-31');

SELECT k FROM days WHERE scd_valid_at(valid_from::timestamptz, valid_to::timestamptz, now());
SELECT k FROM scd_as_of(NULL::days, '2020-01-31') WHERE scd_valid_at(valid_from, valid_to, '2020-01-31');

-- An end of unknown origin may be a copy.
CREATE TABLE plain AS SELECT k, valid_from, valid_to FROM days;
SELECT scd_valid_at(valid_from, valid_to, '2020-01-31') FROM plain;
SELECT k FROM days WHERE scd_valid_at(valid_from, coalesce(valid_to, 'infinity'), '2020-01-31');
DO $$ DECLARE v days := (SELECT days FROM days); BEGIN PERFORM scd_valid_at(v.valid_from, v.valid_to, '2020-01-31'); END $$;

-- An end that is made exclusive is read, as are those of other dimensions and types.
SELECT k FROM days WHERE scd_valid_at(valid_from, valid_to + 1, '2020-01-31');
SELECT scd_valid_at(timestamp '2020-01-01', timestamp '2020-01-31', '2020-01-30');
SELECT scd_register('plain', '{k}', guard => 'trigger');
SELECT scd_valid_at(valid_from, valid_to, '2020-01-30'), scd_valid_at(valid_from, valid_to, '2020-01-31') FROM plain;
SELECT scd_valid_at(valid_from, valid_to, '2020-01-31') FROM scd_as_of(NULL::plain, '2020-01-30');
SELECT scd_valid_at(valid_from, valid_to, '2020-01-31')
FROM (SELECT valid_from, valid_to FROM plain UNION ALL SELECT valid_from, valid_to FROM days) mixed;

SET client_min_messages = warning;
DROP SCHEMA ends CASCADE;
