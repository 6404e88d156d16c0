-- Erasure follows a tracked row to its former keys, and spares the other rows that had those.
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned
SET timezone = 'UTC';
SET client_min_messages = warning;
CREATE SCHEMA track_erasure;
SET search_path = track_erasure, public;
-- The versions, the values of all revisions, the keys in changes and marks, and whatever scd_check finds.
CREATE FUNCTION kept(name text = 'a_history') RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    history regclass := name;
    d scd_internal.dimensions := scd_internal.registered(history);
BEGIN
    RETURN QUERY EXECUTE format($q$SELECT 'table: ' || coalesce(string_agg(k || ':' || v, ' ' ORDER BY k, valid_from), '') FROM %s$q$, history);
    RETURN QUERY EXECUTE format($q$SELECT 'revisions: ' || coalesce(string_agg(DISTINCT k || ':' || v, ' '), '')
                                   FROM %s l, scd_at_revision(NULL::%s, l.revision) WHERE l.revision >= $1$q$, d.log_table, history) USING d.audit_from;
    RETURN QUERY EXECUTE format($q$SELECT 'stored keys: ' || coalesce(string_agg(DISTINCT k, ' '), '')
                                   FROM (SELECT (regexp_matches(lines, '\t([1-9]01)\t', 'g'))[1] FROM %s UNION SELECT substring(m::text FROM '[0-9]+') FROM %s m) s(k)$q$,
                                d.changes_table, d.marks_table);
    RETURN QUERY SELECT concat_ws(' ', problem, business_key, detail) FROM scd_check(history) WHERE severity <> 'info';
END $$;
CREATE PROCEDURE afresh(definition text = 'k int PRIMARY KEY, v text)', options jsonb = '{}') LANGUAGE plpgsql AS $$ BEGIN
    DROP TABLE IF EXISTS a, a_history CASCADE;
    EXECUTE 'CREATE TABLE a (' || definition;
    PERFORM scd_track('a', options => options);
END $$;
CREATE PROCEDURE forget(k int) LANGUAGE plpgsql AS $$ BEGIN CALL scd_forget('a', jsonb_build_object('k', k)); END $$;
CREATE PROCEDURE forget_whole(k int) LANGUAGE plpgsql AS $$ BEGIN CALL scd_forget('a', jsonb_build_object('k', k), whole_key => true); END $$;
CREATE PROCEDURE redact(k int) LANGUAGE plpgsql AS $$ BEGIN CALL scd_redact('a', jsonb_build_object('k', k), '{"v": "x"}'); END $$;
CREATE PROCEDURE undo() LANGUAGE plpgsql AS $$
DECLARE last text := (SELECT transaction FROM scd_activity(live => 'a') ORDER BY at DESC LIMIT 1);
BEGIN CALL scd_undo(last); END $$;

-- A chain of moves, with an earlier and a later holder of the first key.
CALL afresh();
INSERT INTO a VALUES (101, 'early');
DELETE FROM a;
INSERT INTO a VALUES (101, 'ann1');
UPDATE a SET v = 'ann2';
UPDATE a SET k = 201;
INSERT INTO a VALUES (101, 'late');
UPDATE a SET k = 301 WHERE k = 201;
CALL redact(301);
SELECT kept();
TABLE a;
DELETE FROM a WHERE k = 301;
CALL forget(301);
SELECT kept();

-- A key does not mean a row that has moved on, however often it is erased.
CALL afresh();
INSERT INTO a VALUES (101, 'ann');
UPDATE a SET k = 201;
INSERT INTO a VALUES (101, 'bob');
DELETE FROM a WHERE k = 101;
CALL forget(101);
SELECT kept();
CALL scd_forget('a', '{"k": 101}', missing_ok => true);
CALL redact(101);
SELECT kept();
CALL forget_whole(101);
SELECT kept();

-- No restore may put the moves out of step with the versions.
DELETE FROM a;
SELECT max(revision) AS earlier FROM a_history_scd_log \gset
INSERT INTO a VALUES (301, 'cy');
UPDATE a SET k = 401;
DELETE FROM a;
CALL scd_restore('a_history', :earlier);
CALL forget(201);
CALL forget(401);
SELECT kept();

-- A rekey does, whether it comes before the move or after it, and at either end.
INSERT INTO a VALUES (501, 'dee1'), (101, 'eve');
DELETE FROM a WHERE k = 501;
INSERT INTO a VALUES (601, 'dee2');
CALL scd_rekey('a_history', '{"k": 501}', '{"k": 601}', merge => true);
UPDATE a SET k = k + 100;
DELETE FROM a;
CALL forget(701);
CALL forget_whole(701);
CALL forget_whole(601);
SELECT kept();
\set VERBOSITY terse
CALL scd_rekey('a_history', '{"k": 101}', '{"k": 801}');
CALL forget(201);
CALL forget(801);
CALL scd_rekey('a_history', '{"k": 201}', '{"k": 901}');
CALL forget(901);
\set VERBOSITY default
CALL forget_whole(801);
CALL forget_whole(901);
SELECT kept();

-- Other holders keep their audit when their versions are gone: by a prune, or within one grain.
CALL afresh(options => '{"grain": "day"}');
SET scd.effective_time = '2020-01-01';
INSERT INTO a VALUES (101, 'early');
SET scd.effective_time = '2020-01-02';
DELETE FROM a;
SET scd.effective_time = '2020-01-03';
INSERT INTO a VALUES (101, 'ann1');
SET scd.effective_time = '2020-01-04';
UPDATE a SET v = 'ann2';
SET scd.effective_time = '2020-01-06 09:00';
UPDATE a SET k = 201;
SET scd.effective_time = '2020-01-06 10:00';
INSERT INTO a VALUES (101, 'late');
SET scd.effective_time = '2020-01-06 11:00';
DELETE FROM a;
RESET scd.effective_time;
CALL scd_prune('a_history', versions_before => '2020-01-05');
CALL forget(201);
SELECT kept();

-- Swaps: by a spare key, and at once with equal values.
CALL afresh('k int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text)');
INSERT INTO a VALUES (101, 'ann'), (201, 'bob');
BEGIN;
UPDATE a SET k = 901 WHERE k = 101;
UPDATE a SET k = 101 WHERE k = 201;
UPDATE a SET k = 201 WHERE k = 901;
COMMIT;
UPDATE a SET v = 'same';
UPDATE a SET k = 302 - k;
CALL redact(101);
SELECT kept();
DELETE FROM a WHERE k = 101;
CALL forget(101);
SELECT kept();

-- A shift, a row that is updated while it shares a key, and a move that is rolled back.
CALL afresh('k int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text)');
INSERT INTO a VALUES (101, 'ann'), (201, 'bob'), (301, 'cy');
UPDATE a SET k = k + 100;
BEGIN;
UPDATE a SET k = 401 WHERE v = 'bob';
UPDATE a SET v = v WHERE v = 'bob';
UPDATE a SET k = 501 WHERE v = 'bob';
SAVEPOINT s;
UPDATE a SET k = 301 WHERE v = 'ann';
ROLLBACK TO s;
COMMIT;
DELETE FROM a WHERE v = 'bob';
CALL forget(501);
SELECT kept();

-- In one transaction: a new row that moves, and an old one that moves and goes.
CALL afresh();
INSERT INTO a VALUES (101, 'ann'), (301, 'cy');
BEGIN;
DELETE FROM a WHERE k = 101;
INSERT INTO a VALUES (101, 'bob');
UPDATE a SET k = k + 100;
DELETE FROM a WHERE k = 401;
COMMIT;
INSERT INTO a VALUES (401, 'dee');
UPDATE a SET k = 501 WHERE k = 401;
DELETE FROM a;
CALL forget(201);
CALL forget(501);
SELECT kept();
CALL forget(401);
SELECT kept();

-- Recorded early, and erased before the commit or after it.
CALL afresh();
INSERT INTO a VALUES (101, 'ann'), (301, 'cy');
BEGIN;
UPDATE a SET k = k + 100;
SET CONSTRAINTS ALL IMMEDIATE;
INSERT INTO a VALUES (101, 'bob');
DELETE FROM a WHERE k = 401;
CALL forget(401);
COMMIT;
DELETE FROM a WHERE k = 201;
CALL forget(201);
SELECT kept();

-- To another partition, and past a prune.
CALL afresh('k int PRIMARY KEY, v text) PARTITION BY RANGE (k);
             CREATE TABLE a1 PARTITION OF a FOR VALUES FROM (0) TO (200); CREATE TABLE a2 PARTITION OF a DEFAULT');
INSERT INTO a VALUES (101, 'ann');
UPDATE a SET k = 201;
INSERT INTO a VALUES (101, 'bob');
CALL scd_prune('a_history', audit_before => now());
DELETE FROM a WHERE k = 201;
CALL forget(201);
SELECT kept();

-- What is undone or reverted is the same row: a deletion, a move and a swap.
CALL afresh('k int PRIMARY KEY DEFERRABLE, v text)');
INSERT INTO a VALUES (101, 'ann'), (301, 'cy');
DELETE FROM a WHERE k = 101;
CALL undo();
UPDATE a SET k = 201 WHERE k = 101;
CALL undo();
UPDATE a SET k = 402 - k;
CALL undo();
SELECT now() AS earlier \gset
DELETE FROM a WHERE k = 101;
CALL scd_revert('a', '{"k": 101}', :'earlier');
UPDATE a SET k = 401 WHERE k = 101;
DELETE FROM a WHERE k = 401;
CALL forget(401);
SELECT kept();

-- Without audit.
CALL afresh(options => '{"audit": false}');
INSERT INTO a VALUES (101, 'ann');
UPDATE a SET k = 201;
INSERT INTO a VALUES (101, 'bob');
DELETE FROM a WHERE k = 201;
CALL forget(201);
SELECT k, v FROM a_history;
SELECT count(*) FROM a_history_scd_changes WHERE lines <> '';

-- Within one grain, only the audit has the first row's last value.
CALL afresh('k int PRIMARY KEY DEFERRABLE, v text)', '{"grain": "day"}');
SET scd.effective_time = '2020-01-01 09:00';
INSERT INTO a VALUES (101, 'ann1'), (201, 'bob');
SET scd.effective_time = '2020-01-02 09:00';
UPDATE a SET v = 'ann2' WHERE k = 101;
SET scd.effective_time = '2020-01-02 10:00';
UPDATE a SET k = 302 - k;
SET scd.effective_time = '2020-01-03 10:00';
DELETE FROM a WHERE k = 201;
RESET scd.effective_time;
CALL forget(201);
SELECT kept();

-- A linked dimension's copies.
CALL afresh();
CREATE TABLE child (k int, parent int, parent_sk bigint, v text);
SELECT scd_register('child', '{k}');
SELECT scd_link('child', 'parent_sk', 'a_history', '{parent}', copy => '{"v": "v"}');
CREATE TABLE flat (k int, parent int, parent_sk bigint, v text);
SELECT scd_register('flat', '{k}', scd_type => 1), scd_link('flat', 'parent_sk', 'a_history', '{parent}', copy => '{"v": "v"}');
INSERT INTO a VALUES (101, 'ann');
DO $$ BEGIN
    CALL scd_merge('child', query => 'SELECT 1 AS k, 101 AS parent');
    CALL scd_merge('flat', query => 'SELECT 1 AS k, 101 AS parent');
END $$;
BEGIN;
UPDATE a SET k = 201;
INSERT INTO a VALUES (101, 'bob');
COMMIT;
DO $$ BEGIN CALL scd_merge('flat', query => 'SELECT 2 AS k, 101 AS parent'); END $$;
UPDATE a SET v = 'bob2' WHERE k = 101;
DELETE FROM flat;
CALL redact(201);
SELECT kept('child');
SELECT DISTINCT k, v FROM flat_scd_log, scd_at_revision(NULL::flat, revision) WHERE revision >= 0 ORDER BY 1, 2;
DELETE FROM a WHERE k = 201;
CALL forget(201);
SELECT kept('child');
DROP TABLE child, flat CASCADE;

-- Two rows that have a key within one grain can get the same surrogate key.
CALL afresh(options => '{"grain": "day", "surrogate": "deterministic"}');
CREATE TABLE flat (k int, parent int, parent_sk bytea, v text);
SELECT scd_register('flat', '{k}', scd_type => 1), scd_link('flat', 'parent_sk', 'a_history', '{parent}', copy => '{"v": "v"}');
SET scd.effective_time = '2020-01-01 09:00';
INSERT INTO a VALUES (101, 'ann');
DO $$ BEGIN CALL scd_merge('flat', query => 'SELECT 1 AS k, 101 AS parent'); END $$;
SET scd.effective_time = '2020-01-01 10:00';
BEGIN;
UPDATE a SET k = 201;
INSERT INTO a VALUES (101, 'bob');
COMMIT;
RESET scd.effective_time;
DELETE FROM flat;
CALL redact(201);
SELECT DISTINCT k, v FROM flat_scd_log, scd_at_revision(NULL::flat, revision) WHERE revision >= 0 ORDER BY 1, 2;
DROP TABLE flat CASCADE;

-- A new primary key keeps the moves, and makes others of the changes in its new column.
CALL afresh('k int PRIMARY KEY, v text, site text NOT NULL)');
INSERT INTO a VALUES (101, 'ann', E'a\t\\');
UPDATE a SET site = 'b';
BEGIN;
UPDATE a SET k = 201;
INSERT INTO a VALUES (101, 'bob', 'c');
COMMIT;
ALTER TABLE a DROP CONSTRAINT a_pkey, ADD PRIMARY KEY (site, k);
DELETE FROM a WHERE k = 201;
SELECT kept();
CALL scd_prune('a_history', audit_before => now());
CALL scd_forget('a', '{"k": 201, "site": "b"}');
SELECT kept();

-- Retention drops former keys with their versions. One that a fact keeps may have been anybody's.
CALL afresh();
CREATE TABLE fact (k int, at timestamptz, sk bigint);
SELECT scd_link('fact', 'sk', 'a_history', '{k}', at => 'at');
SET scd.effective_time = '2020-01-01';
INSERT INTO a VALUES (101, 'ann1');
SET scd.effective_time = '2020-01-02';
UPDATE a SET v = 'ann2';
SET scd.effective_time = '2020-01-03';
UPDATE a SET k = 201;
RESET scd.effective_time;
INSERT INTO fact SELECT k, valid_from, scd_key FROM a_history WHERE v = 'ann1';
SELECT scd_alter('a_history', keep_versions => '1 year');
CALL scd_internal.expire_versions(scd_internal.registered('a_history'));
CALL redact(201);
DELETE FROM fact;
CALL scd_internal.expire_versions(scd_internal.registered('a_history'));
SELECT kept();

-- So it is after scd_prune, unless the audit still has the others.
DROP TABLE fact;
CALL afresh();
CREATE TABLE fact (k int, at timestamptz, sk bigint);
SELECT scd_link('fact', 'sk', 'a_history', '{k}', at => 'at');
SET scd.effective_time = '2020-01-01';
INSERT INTO a VALUES (101, 'ann1');
SET scd.effective_time = '2020-01-02';
UPDATE a SET v = 'ann2';
SET scd.effective_time = '2020-01-03';
UPDATE a SET k = 201;
RESET scd.effective_time;
INSERT INTO a VALUES (101, 'bob');
INSERT INTO fact SELECT k, valid_from, scd_key FROM a_history WHERE v = 'ann1';
CALL scd_prune('a_history', versions_before => '2020-01-04');
BEGIN;
CALL redact(201);
SELECT kept();
ROLLBACK;
CALL scd_prune('a_history', audit_before => now());
CALL redact(201);
DELETE FROM fact;
CALL scd_prune('a_history', versions_before => '2020-01-04');
CALL redact(201);
SELECT kept();
DROP TABLE fact;

-- Refused: a version that two rows share, and columns that pass between them.
CALL afresh('k int PRIMARY KEY DEFERRABLE, v text)');
INSERT INTO a VALUES (101, 'same'), (201, 'same');
UPDATE a SET k = k + 100;
CALL scd_compact('a_history');
\set VERBOSITY terse
CALL redact(301);
CALL afresh();
ALTER TABLE a_history ADD last_v text;
SELECT scd_alter('a_history', derived => '{"last_v": {"previous": "v"}}');
INSERT INTO a VALUES (101, 'ann');
UPDATE a SET k = 201;
INSERT INTO a VALUES (101, 'bob');
CALL redact(201);
ALTER TABLE a_history DROP last_v;
CALL redact(201);
SELECT kept();

-- A row that a trigger keeps out of its new partition is gone, and no new row is taken for it.
CREATE TABLE parted (k int PRIMARY KEY, v text) PARTITION BY RANGE (k);
CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (0) TO (500);
CREATE TABLE parted_high PARTITION OF parted DEFAULT;
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER skip BEFORE INSERT ON parted_high FOR EACH ROW WHEN (new.k = 901) EXECUTE FUNCTION skip();
SELECT scd_track('parted');
INSERT INTO parted VALUES (101, 'ann'), (301, 'cy');
MERGE INTO parted USING (VALUES (101), (201)) s(k) ON parted.k = s.k
    WHEN MATCHED THEN UPDATE SET k = 901 WHEN NOT MATCHED THEN INSERT VALUES (s.k, 'bob');
BEGIN;
UPDATE parted SET k = 801 WHERE k = 301;
UPDATE parted SET k = 901 WHERE k = 101;
INSERT INTO parted VALUES (201, 'bob');
COMMIT;
CALL scd_redact('parted', '{"k": 201}', '{"v": "x"}');
CALL scd_redact('parted', '{"k": 801}', '{"v": "y"}');
SELECT kept('parted_history');

-- The past of a converted column follows a rename, so undos, redactions and masks find it.
CREATE TABLE converted (k int PRIMARY KEY, phone text, v text);
SELECT scd_track('converted');
INSERT INTO converted VALUES (101, '0771', 'ann'), (201, '0772', 'bob');
UPDATE converted SET phone = phone || '9', v = upper(v);
SELECT max(transaction) AS updating FROM scd_activity(live => 'converted') \gset
ALTER TABLE converted ALTER phone TYPE int USING phone::int;
ALTER TABLE converted RENAME phone TO mobile;
CALL scd_undo(:'updating');
CALL scd_redact('converted', '{"k": 101}', '{"mobile": 0}');
SELECT k, mobile, mobile_old FROM converted_history ORDER BY k, valid_from;
SELECT DISTINCT (regexp_matches(lines, E'\t(077[0-9]+)', 'g'))[1] FROM converted_history_scd_changes ORDER BY 1;
SELECT scd_track('converted', mask => '{mobile}');
SELECT count(*) FROM converted_history h, converted_history_scd_changes WHERE h::text || lines ~ E'[\t,]077';
DROP SCHEMA track_erasure CASCADE;
