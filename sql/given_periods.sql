-- effective_to, mode => 'replace' and complete_by
SET TIME ZONE 'UTC';
SET datestyle = ISO;
\set SHOW_CONTEXT never
CREATE TABLE rates (k text, v int, w text, first text);
SELECT FROM scd_register('rates', '{k}', type1 => '{w}', type0 => '{first}');
CREATE VIEW shown_rates AS SELECT scd_key, k, v, w, first, valid_from, valid_to FROM rates ORDER BY k, valid_from;
CREATE TABLE given (k text, v int, w text, first text, valid_from text, valid_to text);
CREATE FUNCTION load_rates(mode text = 'snapshot', inclusive boolean = false, on_error text = 'abort', scope jsonb = NULL)
RETURNS TABLE (inserted bigint, closed bigint, updated bigint, deleted bigint, rejected bigint) LANGUAGE sql AS $$
    SELECT inserted, closed, updated, deleted, rejected
    FROM scd_apply('rates', 'given', mode => mode, effective => 'valid_from', effective_to => 'valid_to',
                   effective_to_inclusive => inclusive, on_error => on_error, scope => scope, delete_when => 'v IS NULL')
$$;

-- The ends of a period are never passed over.
CALL scd_merge('rates', 'given');
CALL scd_merge('rates', 'given', effective => 'valid_from');

-- Open ends, the future, last days, and a period that holds no time.
INSERT INTO given VALUES ('a', 1, 'x', 'one', '2020-01-01', '2020-01-31'), ('a', 2, 'y', 'two', '2020-02-01', '2020-02-29 23:59:59'),
    ('a', 9, 'y', 'two', '2020-03-01', '2020-02-29'), ('a', 3, 'z', 'two', '2090-01-01', '9999-01-01'),
    ('b', 1, 'x', 'one', '2020-01-01', 'infinity'), ('c', 1, 'x', 'one', '2020-01-01', NULL);
SELECT * FROM load_rates(inclusive => true);
TABLE shown_rates;

-- A postponed start keeps its row, and the first row gives type 0 values.
TRUNCATE given;
INSERT INTO given VALUES ('b', 1, 'new', 'anew', '2021-01-01', NULL);
SELECT * FROM load_rates('replace');
-- A row wins over the withdrawal that it replaces.
TRUNCATE given;
INSERT INTO given VALUES ('c', NULL, NULL, NULL, '2022-01-01', NULL), ('c', 2, 'x', 'late', '2023-01-01', '2024-01-01');
SELECT * FROM load_rates('upsert');
SELECT * FROM shown_rates WHERE k > 'a';

-- A key with a bad row loses nothing, and an unreadable key could be any.
TRUNCATE given;
INSERT INTO given VALUES ('a', 1, 'x', 'one', '2020-01-01', '2019-01-01'), ('a', 4, 'z', 'two', '2090-01-01', NULL);
SELECT * FROM load_rates('replace');
SELECT * FROM load_rates('replace', on_error => 'reject');
UPDATE given SET k = NULL WHERE v = 1;
SELECT * FROM load_rates('replace', on_error => 'reject');
UPDATE given SET k = 'a', valid_to = NULL;
SELECT * FROM load_rates('upsert');
TRUNCATE given;
SELECT * FROM load_rates();

-- A scope in the key, and one outside it.
INSERT INTO given VALUES ('c', 1, 'x', 'one', '2020-01-01', '2020-06-01');
SELECT * FROM load_rates(scope => '{"k": "c"}');
SELECT * FROM load_rates(scope => '{"v": 1}');
TABLE shown_rates;

-- Flows, and an inferred member that keeps its facts.
CREATE TABLE rated (k text, at date, rate_key bigint);
SELECT FROM scd_link('rated', 'rate_key', 'rates', '{k}', 'at', missing => 'infer');
CALL scd_load_facts('rated', query => $$SELECT 'd' k, date '2020-02-01' at$$);
UPDATE given SET k = 'd';
ALTER TABLE given ADD n serial PRIMARY KEY;
SELECT FROM scd_create_flow('rates', 'rates', 'given', '{"mode": "replace", "effective": "valid_from", "effective_to": "valid_to"}', 'n');
ALTER TABLE given DROP n;
SELECT FROM scd_create_flow('rates', 'rates', 'given', '{"mode": "replace", "effective": "valid_from", "effective_to": "valid_to"}');
ALTER TABLE given RENAME valid_to TO until;
CALL scd_run('rates');
SELECT s.* FROM rated JOIN shown_rates s ON scd_key = rate_key;
SELECT FROM scd_drop_flow('rates');

-- With a grain, a date still means all of its day, and rows that meet within one do not overlap.
CREATE TABLE shifts (k int, v int);
SELECT FROM scd_register('shifts', '{k}', grain => 'hour');
CALL scd_merge('shifts', effective => 'a', effective_to => 'b', effective_to_inclusive => true, tiebreak => 'n', query => $$
    SELECT * FROM (VALUES (1, 1, '2020-01-01', '2020-01-02', 1), (2, 1, '2020-01-01', '2020-01-02 00:00', 1),
                          (3, 1, '2020-01-01', NULL, 1), (3, 2, '2020-01-01', '2020-01-01 08:30', 2)) x(k, v, a, b, n)$$);
CALL scd_merge('shifts', effective => 'a', effective_to => 'b', tiebreak => 'n', query => $$
    SELECT * FROM (VALUES (4, 1, '2020-01-01 08:10', '2020-01-01 08:20', 2), (4, 2, '2020-01-01 08:20', NULL, 1)) x(k, v, a, b, n)$$);
SELECT k, v, valid_from, valid_to FROM shifts ORDER BY k;

CALL scd_merge('rates', 'given', mode => 'replace');
CALL scd_merge('rates', 'given', effective_to_inclusive => true);
CALL scd_merge('rates', 'given', effective => 'valid_from', effective_to => 'until', missing_columns => 'keep');

-- Lists. A bad row is no absence, and other groups are left alone.
CREATE TABLE holders (account int, person text, share int);
SELECT FROM scd_register('holders', '{account,person}');
CREATE FUNCTION load_holders(rows text) RETURNS TABLE (inserted bigint, closed bigint, rejected bigint) LANGUAGE sql AS $$
    SELECT inserted, closed, rejected FROM scd_apply('holders', effective => 't', complete_by => '{account}', on_error => 'reject',
        query => format('SELECT * FROM (VALUES %s) x(account, person, share, t)', rows))
$$;
SELECT * FROM load_holders($$(1, 'ann', '1', '2020-01-01'), (1, 'bob', '1', '2020-01-01'), (1, 'eve', '1', '2020-01-01'), (2, 'ann', '1', '2020-01-01')$$);
SELECT * FROM load_holders($$(1, 'ann', '1', '2020-02-01'), (1, 'bob', '1', 'soon')$$);
SELECT * FROM load_holders($$(1, 'ann', '1', '2020-02-01'), (1, 'bob', 'half', '2020-02-01')$$);
SELECT * FROM load_holders($$(1, 'ann', '1', '2020-01-01')$$);
SELECT account, person, valid_to FROM holders ORDER BY 1, 2;
CALL scd_merge('holders', query => 'TABLE holders', complete_by => '{share}');
CALL scd_merge('holders', query => 'TABLE holders', complete_by => '{}');
CALL scd_merge('holders', query => 'TABLE holders', complete_by => '{account}', mode => 'snapshot');
CALL scd_merge('holders', query => 'TABLE holders', complete_by => '{account}', scope => '{"person": "ann"}');

DROP TABLE rated, rates, given, shifts, holders CASCADE;
DROP FUNCTION load_rates, load_holders;
