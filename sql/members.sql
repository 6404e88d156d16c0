\set SHOW_CONTEXT never
SET datestyle = iso;
SET timezone = 'UTC';
CREATE SCHEMA members;
SET search_path = members, public;

CREATE TABLE d (k varchar(3), v text NOT NULL, w text DEFAULT 'not yet');
SELECT scd_register('d', '{k}', type2 => '{v}');
CREATE VIEW shown AS SELECT scd_key, k, v, w, valid_from::date, valid_to::date FROM d ORDER BY k, valid_from;
CREATE TABLE s (k text, v text, w text);
CREATE TABLE f (k text, day int, sk bigint NOT NULL REFERENCES d (scd_key));

-- A snapshot closes a row that was put in by hand. Reserving adopts it, and opens it again.
INSERT INTO d (scd_key, k, v, valid_from) VALUES (-1, '?', 'unknown', 'epoch');
INSERT INTO s VALUES ('a', 'north', 'A');
CALL scd_merge('d', 's', mode => 'snapshot', as_of => '2024-01-10');
SELECT scd_reserve('d', '{"k": "?", "scd_key": -2}');
SELECT scd_reserve('d', '{"v": "n/a"}');
SELECT scd_reserve('d', '{"k": "n/a", "valid_from": "2020-01-01"}');
SELECT scd_reserve('d', NULL);
SELECT scd_reserve('d', '{"k": "?", "w": "nobody"}'), scd_reserve('d', '{"k": "n/a", "v": "n/a", "scd_key": 10}');
CALL scd_prune('d', marks_before => '2024-01-01');
CALL scd_merge('d', 's', mode => 'snapshot', as_of => '2024-01-11');

-- Its key is bad in a source, even with the very values that it has.
CALL scd_merge('d', query => $$TABLE s UNION SELECT '?', 'unknown', 'nobody'$$, mode => 'snapshot', as_of => '2024-01-12');
CALL scd_merge('d', query => $$SELECT '?' k, 'x' v, 'x' w$$, delete_when => 'true', on_error => 'reject', as_of => '2024-01-12');
CALL scd_correct('d', '{"k": "?"}', '{"v": "x"}', '2024-01-12');
CALL scd_rekey('d', '{"k": "a"}', '{"k": "?"}', merge => true);
CALL scd_rekey('d', '{"k": "n/a"}', '{"k": "-"}');
CALL scd_merge('d', 's', mode => 'snapshot', as_of => '2024-01-13');
TABLE shown;

SELECT scd_link('f', 'sk', 'd', '{k}', 'day', missing_key => 'none');
SELECT scd_link('f', 'sk', 'd', '{k}', 'day', missing => 'infer');
ALTER TABLE d ALTER v SET DEFAULT 'inferred';
SELECT scd_link('f', 'sk', 'd', '{k}', 'day', missing => 'infer', missing_key => '-1');
SELECT scd_link('f', 'sk', 'd', '{k}', 'day', missing => 'infer');

-- No member is inferred for a fact without a key or a date, or for a key that does not fit.
CALL scd_load_facts('f', query => $$SELECT * FROM (VALUES ('a', 20240229), ('b', 20240229), ('b', 20240301), ('c', 20240229),
    (NULL, 20240229), ('d', -1), ('e', NULL), ('long', 20240229)) v(k, day)$$);
CALL scd_load_facts('f', query => $$SELECT 'a' k, 20230229 AS day$$);
CALL scd_load_facts('f', query => $$SELECT 'a' k, 240229 AS day$$);
SELECT * FROM f ORDER BY k, day;

-- "Gone" leaves the member to its facts, and still ends the version that a late row makes of it.
CALL scd_merge('d', query => $$SELECT 'c' k, 'x' v, 'x' w, date '2024-04-01' t$$, effective => 't', delete_when => 'true');
CALL scd_merge('d', query => $$SELECT * FROM (VALUES ('b', 'east', 'B', date '2024-02-01'), ('b', 'west', 'B', '2024-03-01'),
    ('c', 'south', 'C', '2024-02-01')) v(k, v, w, t)$$, effective => 't');
SELECT scd_restate('f');
TABLE shown;
SELECT problem FROM scd_check('d') WHERE severity = 'error';

-- With triggers on, new values take an inferred member over, and a DELETE passes over members.
CALL scd_load_facts('f', query => $$SELECT unnest('{x,y,z}'::text[]) k, 20240229 AS day$$);
SELECT scd_alter('d', derived => '{"inferred": "inferred", "version": "version", "entity": "entity"}'), scd_enable_triggers('d');
SELECT scd_key, k, inferred, entity FROM d WHERE k >= 'x' ORDER BY k;
SET scd.effective_time = '2024-05-01';
UPDATE d SET v = 'by hand' WHERE k IN ('?', 'x');
SET scd.effective_time = '2024-06-01';
DELETE FROM d WHERE k IN ('?', 'x', 'y');
RESET scd.effective_time;
CALL scd_merge('d', query => $$SELECT 'z' k, 'loaded' v, 'Z' w$$, as_of => '2024-07-01');
SELECT shown.*, inferred, version, entity FROM shown JOIN d USING (scd_key) WHERE d.k >= 'x' OR d.k = '?' ORDER BY 1;
SELECT problem FROM scd_check('d') WHERE severity = 'error';

CREATE TABLE keyed (k text, v text);
CREATE TABLE g (k text, sk bytea);
SELECT scd_register('keyed', '{k}', surrogate => 'deterministic');
SELECT scd_link('g', 'sk', 'keyed', '{k}', missing => 'infer');

-- A snapshot passes over a member whose key was respelled.
CREATE TABLE respelled (k numeric, v text);
SELECT scd_register('respelled', '{k}');
SELECT scd_reserve('respelled', '{"k": -1, "v": "none"}');
UPDATE respelled SET k = -1.0;
CALL scd_merge('respelled', query => $$SELECT 1 AS k, 'a' AS v$$, mode => 'snapshot');
SELECT k, v, is_current FROM respelled ORDER BY k;

SET client_min_messages = warning;
DROP SCHEMA members CASCADE;
