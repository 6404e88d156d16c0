-- What follows an edit of the stored rows, and what scd_check makes of edits that go unrecorded.
\set SHOW_CONTEXT never
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET client_min_messages = warning;
CREATE SCHEMA hand_edits;
SET search_path = hand_edits, public;
CREATE TABLE d (k int, v text) PARTITION BY RANGE (k);
CREATE TABLE low PARTITION OF d FOR VALUES FROM (0) TO (10);
CREATE TABLE high (v text, k int);
ALTER TABLE d ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
SELECT scd_register('d', '{k}', guard => 'trigger');
CREATE VIEW history AS SELECT k, v, valid_from::date, valid_to::date, is_current FROM d ORDER BY k, valid_from;
CREATE VIEW marks AS SELECT key_1, at::date FROM d_scd_marks ORDER BY 1, 2;
CREATE VIEW problems AS SELECT problem, detail FROM scd_check('d') WHERE severity <> 'info';
CALL scd_merge('d', effective => 't', query => $$
    SELECT k, v, date '2024-01-01' + day AS t
    FROM (VALUES (1, 'a', 0), (1, 'a', 8), (2, 'b', 1), (2, 'b', 5), (2, 'c', 6), (2, 'c', 7), (11, 'e', 0)) s(k, v, day)$$);

-- The flag follows the period, within the one revision.
UPDATE d SET valid_to = '2024-02-01' WHERE k IN (1, 11);
SELECT operation, inserted, closed, updated FROM scd_log('d') ORDER BY revision DESC LIMIT 1;
INSERT INTO d (k, v, valid_from, valid_to) VALUES (3, 'd', '2024-01-01', '2024-01-02');
UPDATE high SET valid_to = NULL;
TABLE history;
TABLE problems;

-- One that is set against it is refused.
UPDATE d SET is_current = false WHERE k IN (2, 11);
UPDATE high SET valid_to = '2024-02-01', is_current = true;
UPDATE d SET k = 14, is_current = true WHERE k = 3;
INSERT INTO d (k, v, valid_from, is_current) VALUES (4, 'd', '2024-01-01', false);

-- Marks follow their keys in a swap, with one version, and into another partition.
TABLE marks;
UPDATE d SET k = 3 - k WHERE k < 3;
TABLE marks;
UPDATE d SET k = 5 WHERE v = 'c';
UPDATE d SET k = 12 WHERE k = 2;
TABLE marks;
TABLE problems;
CALL scd_restore('d', 1);
TABLE marks;

-- So they do in a MERGE that may insert too, and a version that leaves its key leaves its entity.
BEGIN;
SELECT scd_alter('d', derived => '{"entity": "entity"}');
MERGE INTO d USING (VALUES (1), (7)) s(k) ON d.k = s.k
    WHEN MATCHED THEN UPDATE SET k = 13 WHEN NOT MATCHED THEN INSERT (k, valid_from) VALUES (s.k, '2024-01-01');
UPDATE d SET k = 12 WHERE v = 'c';
TABLE marks;
SELECT k, v, entity FROM d ORDER BY k;
ROLLBACK;

-- If a trigger skips the moved row, they stay behind, and no new row is taken for it.
BEGIN;
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER skip BEFORE INSERT ON high FOR EACH ROW EXECUTE FUNCTION skip();
SAVEPOINT merging;
MERGE INTO d USING (VALUES (1), (7)) s(k) ON d.k = s.k
    WHEN MATCHED THEN UPDATE SET k = 13 WHEN NOT MATCHED THEN INSERT (k, valid_from) VALUES (s.k, '2024-01-01');
ROLLBACK TO merging;
UPDATE d SET k = 13 WHERE k = 1;
INSERT INTO d (k, valid_from) VALUES (7, '2024-01-01');
TABLE marks;
ROLLBACK;

-- Lost changes, a lost log row and a lost row.
BEGIN;
DELETE FROM d_scd_changes WHERE revision = 2;
TABLE problems;
ROLLBACK;
BEGIN;
DELETE FROM d_scd_log WHERE revision = 2;
TABLE problems;
ROLLBACK;
BEGIN;
UPDATE pg_trigger SET tgenabled = 'D' WHERE tgrelid = 'high'::regclass;
GRANT SELECT ON high TO PUBLIC;
DELETE FROM high;
SELECT * FROM problems WHERE problem = 'audit_mismatch';
ROLLBACK;
-- An erasure takes changes away on purpose.
CALL scd_forget('d', '{"k": 11}');
TABLE problems;

-- TRUNCATE with the side tables starts afresh, and keeps nothing of the rows.
TRUNCATE d_scd_marks, d, d_scd_state, d_scd_log, d_scd_changes, d_scd_rejects RESTART IDENTITY;
SELECT count(*) FROM d_scd_changes;
SELECT audit_from, audit_from_reason FROM scd_dimensions WHERE dimension = 'd'::regclass;
INSERT INTO d (k, v) VALUES (1, 'a');
TRUNCATE d, d_scd_marks;
SELECT k, v FROM scd_at_revision(NULL::d, 2);
TABLE problems;

-- Without NOT NULL, whatever looks a key up is refused.
CREATE TABLE loose (k text, v text);
SELECT scd_register('loose', '{k}', guard => 'trigger');
ALTER TABLE loose ALTER k DROP NOT NULL;
INSERT INTO loose VALUES (NULL, 'a');
CALL scd_merge('loose', query => $$SELECT 'a' k, 'a' v$$, mode => 'snapshot');
SELECT scd_register('loose', '{k}', guard => 'trigger');
INSERT INTO loose VALUES ('a', 'a');

-- A trigger that drops a side table in mid-statement.
CREATE FUNCTION drop_log() RETURNS trigger LANGUAGE plpgsql
    SET client_min_messages = error AS 'BEGIN DROP TABLE loose_scd_log; RETURN NULL; END';
CREATE TRIGGER drop_log AFTER UPDATE ON loose FOR EACH ROW EXECUTE FUNCTION drop_log();
UPDATE loose SET v = 'b';

-- Revisions leave lastval() alone.
CREATE TABLE numbered (k serial PRIMARY KEY, v text);
SELECT scd_register('numbered', '{k}', scd_type => 1), setval('numbered_k_seq', 500);
INSERT INTO numbered (v) VALUES ('a');
SELECT lastval(), scd_revision('numbered');

SET client_min_messages = error;
DROP SCHEMA hand_edits CASCADE;
