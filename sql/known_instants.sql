-- Whatever observed a key, a late row ends where that observation begins.
\pset tuples_only on
\pset format unaligned
SET datestyle = iso;
SET timezone = 'UTC';
SET client_min_messages = warning;
CREATE SCHEMA instants;
SET search_path = instants, public;
CREATE FUNCTION life(dimension regclass, condition text = 'true') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format($q$SELECT string_agg(format('%%s[%%s,%%s)', v, to_char(valid_from, 'FMDD'), to_char(valid_to, 'FMDD')), ' '
                                        ORDER BY valid_from) FROM %s WHERE %s$q$, dimension, condition) INTO result;
    RETURN result;
END $$;

-- A snapshot that is scoped outside the key.
CREATE TABLE outside (k int, r int, v text);
SELECT scd_register('outside', '{k}');
CALL scd_merge('outside', query => $$SELECT 1 k, 1 r, 'a' v$$, mode => 'snapshot', as_of => '2020-01-01', scope => '{"r": 1}');
CALL scd_merge('outside', query => $$SELECT 1 k, 1 r, 'a' v$$, mode => 'snapshot', as_of => '2020-01-05', scope => '{"r": 1}');
\set VERBOSITY sqlstate
CALL scd_merge('outside', query => $$SELECT 1 k, 1 r, 'late' v, date '2020-01-03' t$$, effective => 't', late => 'error');
\set VERBOSITY default
CALL scd_merge('outside', query => $$SELECT 1 k, 1 r, 'late' v, date '2020-01-03' t$$, effective => 't');
SELECT life('outside');

-- A scope within the key, after its column is retyped and after the key is changed.
CREATE TABLE within (k int, r int, v text);
SELECT scd_register('within', '{k,r}');
SELECT count(*) FROM unnest('{2020-01-01,2020-01-05}'::date[]) day,
    scd_apply('within', query => $$SELECT k, 1 r, 'a' v FROM generate_series(1, 3) k$$, mode => 'snapshot', as_of => day, scope => '{"r": 1}');
ALTER TABLE within ALTER r TYPE text USING 'R' || r;
CALL scd_rekey('within', '{"k": 2, "r": "R1"}', '{"k": 2, "r": "R2"}');
UPDATE within SET r = 'R3' WHERE k = 3;
CALL scd_merge('within', query => $$SELECT k, 'R' || k r, 'late' v, date '2020-01-03' t FROM generate_series(1, 3) k$$, effective => 't');
SELECT k, life('within', 'k = ' || k) FROM generate_series(1, 3) k;

-- A truncation of a stream counts for a plain load.
CREATE TABLE truncated (k int, v text);
SELECT scd_register('truncated', '{k}');
CALL scd_merge('truncated', envelope => 'debezium', json_column => 'event',
               query => $$SELECT '{"op": "t", "source": {"ts_ms": 1578182400000, "lsn": 1}}'::jsonb AS event$$);
CALL scd_merge('truncated', query => $$SELECT 1 k, 'late' v, date '2020-01-03' t$$, effective => 't');
SELECT life('truncated');

-- A member ends with its row, however that is removed or filled by hand.
CREATE TABLE d (k int, v text);
SELECT scd_register('d', '{k}');
CREATE TABLE f (k int, t date, dk bigint);
SELECT scd_link('f', 'dk', 'd', '{k}', at => 't', missing => 'infer');
CALL scd_load_facts('f', query => $$SELECT k, date '2020-01-03' t FROM generate_series(1, 2) k$$);
SELECT scd_reserve('d', '{"scd_key": -1, "k": 3, "v": "unknown"}') IS NULL;
DELETE FROM f;
DELETE FROM d WHERE k IN (1, 3);
INSERT INTO d (k, v, valid_from) VALUES (1, 'real', '2020-01-01'), (3, 'real', '2020-01-01');
UPDATE d SET v = 'real', valid_from = '2020-01-01' WHERE k = 2;
CALL scd_merge('d', query => $$SELECT k, 'new' v FROM generate_series(1, 3) k$$, as_of => '2020-01-06');
SELECT k, life('d', 'k = ' || k) FROM generate_series(1, 3) k;

-- A replay leaves the row that won its grain in place, also with another type 0 value.
CREATE TABLE replayed (k int, v text, z text);
SELECT scd_register('replayed', '{k}', type0 => '{z}', grain => 'day');
CALL scd_merge('replayed', query => $$SELECT 1 k, 'a' v, 'web' z$$, as_of => '2020-01-01');
SELECT count(*) FROM generate_series(1, 2) n,
    scd_apply('replayed', query => $$SELECT 1 k, 'b' v, 'shop' z, timestamptz '2020-01-02 09:00' t --$$ || n,
              mode => 'snapshot', effective => 't', as_of => '2020-01-02 23:00');
CALL scd_merge('replayed', query => $$SELECT 1 k, 'c' v, 'shop' z, timestamptz '2020-01-02 15:00' t$$, effective => 't');
SELECT life('replayed');

-- A merge sees the packed marks of both keys.
CREATE TABLE merged (k int, v text);
SELECT scd_register('merged', '{k}', grain => 'day');
CALL scd_merge('merged', query => $$SELECT k, 'a' v, date '2020-01-01' t FROM generate_series(1, 50) k$$, effective => 't');
CALL scd_merge('merged', effective => 't', query => $$
    SELECT k, 'a' v, timestamptz '2020-01-05 09:00' t FROM generate_series(1, 50) k UNION ALL SELECT 0, 'a', '2020-01-05 17:00'$$);
CALL scd_rekey('merged', '{"k": 0}', '{"k": 50}', merge => true);
CALL scd_merge('merged', query => $$SELECT 50 k, 'b' v, timestamptz '2020-01-05 12:00' t$$, effective => 't');
SELECT life('merged', 'k = 50');

-- A correction observes only its columns, whether or not another key has partial rows.
CREATE TABLE corrected (k int, v text, b text);
SELECT scd_register('corrected', '{k}');
CALL scd_merge('corrected', query => $$SELECT k, 'a' v, 'b0' b FROM generate_series(1, 2) k$$, as_of => '2020-01-01');
CALL scd_correct('corrected', '{"k": 1}', '{"v": "fixed"}', '2020-01-05');
CALL scd_merge('corrected', query => $$SELECT 1 k, 'b1' b, date '2020-01-03' t$$, effective => 't', missing_columns => 'keep');
SELECT v, b, valid_from::date FROM corrected WHERE k = 1 ORDER BY valid_from;
-- A late deletion before it does not empty the other columns.
CALL scd_correct('corrected', '{"k": 2}', '{"v": "fixed"}', '2020-01-05');
CALL scd_merge('corrected', query => $$SELECT 2 k, NULL v, NULL b, date '2020-01-03' t$$, effective => 't', delete_when => 'true');
SELECT v, b, valid_from::date, valid_to::date FROM corrected WHERE k = 2 ORDER BY valid_from;
-- Nor does one below a partial row of its instant, whether the two come together or apart, or again.
CALL scd_merge('corrected', query => $$SELECT k, 'a' v, 'b0' b FROM generate_series(3, 5) k$$, as_of => '2020-01-01');
SELECT format($$CALL scd_correct('corrected', '{"k": %s}', '{"v": "fixed"}', '2020-01-05')$$, k) FROM generate_series(3, 5) k \gexec
CREATE TABLE returns AS SELECT k, 'back' v, date '2020-01-03' t, n FROM generate_series(3, 5) k, generate_series(1, 2) n;
SELECT count(scd_apply('corrected', query => 'SELECT * FROM returns WHERE ' || part, effective => 't', tiebreak => 'n',
                       delete_when => 'n = 1', missing_columns => 'keep'))
FROM unnest('{"k = 3", "k - n = 3", "k + n = 6", true}'::text[]) part;
SELECT k, string_agg(format('%s/%s', v, b), ' ' ORDER BY valid_from) FROM corrected WHERE k > 2 GROUP BY k ORDER BY k;

-- Only the guard is trusted, whatever another exclusion constraint is called.
CREATE TABLE named (k int, v int);
SELECT scd_register('named', '{k}');
SELECT scd_enable_triggers('named');
ALTER TABLE named ADD CONSTRAINT named_scd_guard_v EXCLUDE (v WITH =) WHERE (valid_to IS NOT NULL);
INSERT INTO named (k, v) VALUES (1, 7), (2, 7);
\set VERBOSITY sqlstate
UPDATE named SET v = 8;
\set VERBOSITY default

SELECT dimension, problem FROM scd_dimensions, scd_check(dimension) WHERE dimension::text NOT LIKE '%.%' ORDER BY 1, 2;
DROP SCHEMA instants CASCADE;
