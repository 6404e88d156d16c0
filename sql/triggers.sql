-- Plain DML makes versions. Times are given, except where the choice of time is the subject.
\set SHOW_CONTEXT never
SET timezone = 'UTC';
SET datestyle = 'ISO';
CREATE SCHEMA triggers;
SET search_path = triggers, public;
CREATE TABLE d (k int, v text, w text, note text);
SELECT scd_register('d', '{k}', type2 => '{v}', type1 => '{w}', guard => 'trigger');
SELECT scd_enable_triggers('d');
CREATE VIEW history AS
    SELECT k, v, w, note, valid_from::date, valid_to::date, is_current, scd_key FROM d ORDER BY k, valid_from;
CREATE VIEW marks AS SELECT key_1 AS k, at::date FROM d_scd_marks ORDER BY 1, 2;
\set QUIET off

-- INSERT and COPY open versions.
SET scd.effective_time = '2020-01-01';
INSERT INTO d (k, v, w) VALUES (1, 'a', 'p') RETURNING k, valid_from, valid_to, is_current, scd_key;
COPY d (k, v, w) FROM stdin;
2	a	p
3	a	p
\.

-- A type 2 change opens a successor, and the closed version keeps its key and its facts.
CREATE TABLE f (customer bigint REFERENCES d (scd_key));
INSERT INTO f VALUES (1), (2);
SET scd.effective_time = '2020-01-02';
UPDATE d SET v = 'b', w = 'q' WHERE k = 1 RETURNING v, valid_from, scd_key;

-- A type 1 change overwrites and leaves a mark. An unmanaged change, or none, leaves no mark.
SET scd.effective_time = '2020-01-03';
UPDATE d SET w = 'r' WHERE k = 1;
UPDATE d SET note = 'seen' WHERE k = 2;
UPDATE d SET k = k, v = v, valid_from = valid_from, scd_key = scd_key WHERE k = 3;

-- DELETE closes, and the key can come back.
SET scd.effective_time = '2020-01-04';
DELETE FROM d WHERE k = 2 RETURNING k, is_current;
SET scd.effective_time = '2020-01-05';
INSERT INTO d (k, v) VALUES (2, 'a');
TABLE history;
TABLE marks;

-- Closed versions are passed over.
UPDATE d SET v = 'z' WHERE NOT is_current;
DELETE FROM d WHERE NOT is_current;
DELETE FROM d WHERE k = 99;

-- Upserts and MERGE.
SET scd.effective_time = '2020-01-06';
INSERT INTO d (k, v) VALUES (3, 'b'), (4, 'a')
    ON CONFLICT (k) WHERE is_current DO UPDATE SET v = excluded.v RETURNING k, v, valid_from;
INSERT INTO d (k, v) VALUES (3, 'c') ON CONFLICT (k) WHERE is_current DO NOTHING;
SET scd.effective_time = '2020-01-07';
MERGE INTO d USING (VALUES (3, 'c'), (4, NULL), (5, 'a')) s(k, v) ON d.k = s.k AND is_current
    WHEN MATCHED AND s.v IS NULL THEN DELETE
    WHEN MATCHED THEN UPDATE SET v = s.v
    WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v);
SELECT k, v, valid_from, valid_to FROM history WHERE k >= 3;
SELECT operation, inserted, closed, updated, deleted FROM scd_log('d') ORDER BY revision;

-- History cannot be edited by accident.
UPDATE d SET k = 9 WHERE k = 1;
UPDATE d SET valid_from = '2019-01-01' WHERE k = 1;
UPDATE d SET valid_to = '2021-01-01' WHERE k = 1;
UPDATE d SET is_current = false WHERE k = 1;
UPDATE d SET scd_key = 99 WHERE k = 1;
INSERT INTO d (k, valid_from, valid_to) VALUES (9, '2020-01-01', '2021-01-01');
INSERT INTO d (k, is_current) VALUES (9, false);
TRUNCATE d, f;
\set VERBOSITY sqlstate
INSERT INTO d (k, v) VALUES (1, 'again');
INSERT INTO d (k, v) VALUES (NULL, 'a');
\set VERBOSITY default

-- A time must follow the key's newest instant, be that an end or a mark.
UPDATE d SET v = 'z' WHERE k = 3;
SET scd.effective_time = '2020-01-02 12:00';
DELETE FROM d WHERE k = 1;
INSERT INTO d (k, v) VALUES (4, 'z');
SET scd.effective_time = 'infinity';
DELETE FROM d WHERE k = 1;
SET scd.effective_time = 'soon';
DELETE FROM d WHERE k = 1;
RESET scd.effective_time;

-- A row may bring its own start.
INSERT INTO d (k, v, valid_from) VALUES (4, 'z', '2020-01-07');
INSERT INTO d (k, v, valid_from) VALUES (4, 'z', '2020-01-08') RETURNING valid_from;
\set QUIET on

-- A transaction makes one version of a key at most, at its start.
BEGIN;
UPDATE d SET w = 's' WHERE k = 5;
UPDATE d SET v = 'x' WHERE k = 5;
UPDATE d SET v = 'y' WHERE k = 5;
INSERT INTO d (k, v) VALUES (6, 'a');
DELETE FROM d WHERE k = 6;
SELECT k, v, w, valid_from = now() AS starts_now, valid_to = now() AS ends_now FROM d WHERE k >= 5 ORDER BY valid_from;
SELECT key_1 AS marked, at = now() AS now FROM d_scd_marks WHERE key_1 >= 5;
ROLLBACK;

-- Going back to the old values brings the old version back, also under a scan that has yet to reach it.
BEGIN;
SET LOCAL scd.effective_time = '2020-02-01';
SET LOCAL enable_indexscan = off;
INSERT INTO f SELECT scd_key FROM d WHERE k = 5;
UPDATE d SET v = 'x' WHERE k = 5;
UPDATE d SET v = 'a', w = 'later' WHERE k = 5 RETURNING valid_from, scd_key IN (TABLE f) AS has_fact;
DELETE FROM d WHERE k = 5;
INSERT INTO d (k, v) VALUES (5, 'a') RETURNING valid_from, scd_key IN (TABLE f) AS has_fact;
SELECT k, v, valid_from, valid_to FROM history WHERE k = 5;
SELECT * FROM marks WHERE k = 5;
ROLLBACK;

-- If ON CONFLICT drops the row that would have brought a version back, that version stays.
BEGIN;
SET LOCAL scd.effective_time = '2020-02-01';
CREATE UNIQUE INDEX ON d (note) WHERE is_current;
UPDATE d SET note = 'taken' WHERE k = 1;
DELETE FROM d WHERE k = 5;
INSERT INTO d (k, v, note) VALUES (5, 'a', 'taken') ON CONFLICT DO NOTHING;
SELECT k, v, valid_from, valid_to FROM history WHERE k = 5;
ROLLBACK;

-- What a savepoint rolls back was never written.
BEGIN;
SET LOCAL scd.effective_time = '2020-02-01';
UPDATE d SET v = 'x' WHERE k = 5;
SAVEPOINT s;
SET LOCAL scd.effective_time = '2020-02-02';
UPDATE d SET v = 'y' WHERE k = 5;
ROLLBACK TO s;
UPDATE d SET v = 'z' WHERE k = 5;
SELECT k, v, valid_from, valid_to FROM history WHERE k = 5;
ROLLBACK;

-- After an instant a little ahead, the time is just after that, once.
INSERT INTO d (k, v, valid_from) VALUES (7, 'a', now() + interval '50 s');
BEGIN;
UPDATE d SET v = 'b' WHERE k = 7;
UPDATE d SET v = 'c' WHERE k = 7;
COMMIT;
SELECT v, extract(epoch FROM valid_from - min(valid_from) OVER ()) AS later FROM d WHERE k = 7 ORDER BY valid_from;

-- No setting switches versioning off.
SET session_replication_role = replica;
DELETE FROM d WHERE k = 7;
RESET session_replication_role;
SELECT v, is_current FROM d WHERE k = 7 ORDER BY valid_from;
SELECT * FROM scd_check('d') WHERE severity = 'error';

SELECT scd_disable_triggers('d');
DELETE FROM d WHERE k = 7;
SELECT count(*) FROM d WHERE k = 7;

SET client_min_messages = warning;
DROP SCHEMA triggers CASCADE;
