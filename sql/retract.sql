-- scd_explain, scd_retract, scd_compact and opened_revision
SET TIME ZONE 'UTC';
SET datestyle = ISO;
\set SHOW_CONTEXT never
CREATE TABLE told (k int, v text, w text);
SELECT FROM scd_register('told', '{k}', derived => '{"n": "version"}');
CREATE VIEW told_versions AS SELECT scd_key, k, v, w, n, valid_from::date, valid_to::date FROM told ORDER BY k, valid_from;
CREATE PROCEDURE tell(day int, v text, w text = 'p') LANGUAGE sql AS $$
    SELECT scd_apply('told', effective => 't', delete_when => 'v IS NULL',
                     query => format('SELECT 1 k, %L::text v, %L w, date ''2019-12-31'' + %s t', v, w, day))
$$;
CREATE TABLE told_facts (k int, at date, told_key bigint REFERENCES told (scd_key));
SELECT FROM scd_link('told_facts', 'told_key', 'told', '{k}', 'at');

CALL tell(1, 'a');
CALL tell(9, 'a');
CALL tell(5, 'b');
CALL tell(12, 'a');
CALL tell(15, NULL);
CALL scd_merge('told', mode => 'snapshot', as_of => '2020-01-20', query => $$SELECT 2 k, 'a' v, 'p' w$$);
SELECT * FROM scd_explain('told', '{"k": 1}');

-- The state before lasts until the next instant, which stays known, and facts follow.
CALL scd_load_facts('told_facts', query => $$SELECT 1 k, date '2020-01-06' at$$);
CALL scd_retract('told', '{"k": 1}', '2020-01-05');
TABLE told_facts;
CALL scd_retract('told', '{"k": 1}', '2020-01-15');
SELECT * FROM scd_explain('told', '{"k": 1}');
CALL scd_retract('told', '{"k": 1}', '2020-01-01');
CALL scd_retract('told', '{"k": 1}', '2020-01-20');
TABLE told_versions;
CALL scd_retract('told', '{"k": 1}', '2020-01-02');
CALL scd_correct('told', '{"k": 1}', '{"v": "a"}', '2019-01-01', '2020-01-09');

CALL scd_merge('told', effective => 't', missing_columns => 'keep', query => $$SELECT 1 k, 'q' w, date '2020-01-25' t$$);
CALL scd_retract('told', '{"k": 1}', '2020-01-20');

-- A merged start stays known.
CALL tell(27, 'a', 'r');
CALL tell(28, 'c', 'r');
SELECT FROM scd_alter('told', type1 => '{w}');
CALL scd_compact('told');
CALL tell(26, 'x');
TABLE told_versions;

SELECT FROM scd_alter('told', audit => false);
SELECT at::date, kind, revision FROM scd_explain('told', '{"k": 2}');

-- Closing a version leaves the revision that opened it, in loads and in DML.
CREATE TABLE opened (k int, v text);
SELECT FROM scd_register('opened', '{k}', derived => '{"since": "opened_revision"}');
CALL scd_merge('opened', query => $$SELECT 1 k, 'a' v$$, as_of => '2020-01-01');
CALL scd_merge('opened', query => $$SELECT 1 k, 'b' v$$, as_of => '2020-01-02');
SELECT FROM scd_enable_triggers('opened');
UPDATE opened SET v = 'c' WHERE is_current;
SELECT v, since, operation FROM opened JOIN opened_scd_log ON revision = since ORDER BY valid_from;

-- The version that ended just at the limit of a prune is gone, so nothing can make it last longer.
CREATE TABLE trimmed (k int, v text);
SELECT FROM scd_register('trimmed', '{k}');
CALL scd_merge('trimmed', effective => 't', query => $$SELECT 1 k, n::text v, date '2019-12-31' + n t FROM generate_series(1, 3) n$$);
CALL scd_prune('trimmed', marks_before => '2020-01-02');
BEGIN;
CALL scd_rewind('trimmed', '2020-01-02');
ROLLBACK;
CALL scd_prune('trimmed', versions_before => '2020-01-02');
CALL scd_rewind('trimmed', '2020-01-02');
CALL scd_retract('trimmed', '{"k": 1}', '2020-01-02');
CALL scd_rewind('trimmed', '2020-01-03');
SELECT v, valid_from, valid_to FROM trimmed;

DROP TABLE trimmed, opened, told_facts, told CASCADE;
DROP PROCEDURE tell;
