-- A history beside a live table: every kind of write, and what the history refuses.
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned
SET timezone = 'UTC';
SET client_min_messages = warning;
CREATE SCHEMA track;
SET search_path = track, public;
CREATE FUNCTION day(n int) RETURNS void LANGUAGE sql AS $$ SELECT set_config('scd.effective_time', (date 'epoch' + n)::text, false) $$;
CREATE FUNCTION versions(history regclass, shown text = 'v') RETURNS SETOF text LANGUAGE plpgsql AS $$ BEGIN
    RETURN QUERY EXECUTE format($q$SELECT string_agg(format('%%s:%%s[%%s,%%s)', k, %s, valid_from::date - 'epoch', valid_to::date - 'epoch'),
        ' ' ORDER BY k, valid_from) FROM %s$q$, shown, history);
    RETURN QUERY SELECT concat_ws(' ', problem, business_key, detail) FROM scd_check(history) WHERE severity <> 'info';
END $$;

CREATE TABLE parent (p int PRIMARY KEY);
CREATE TABLE live (k serial PRIMARY KEY, v text, p int REFERENCES parent ON DELETE CASCADE, body json, seen int,
                   loud text GENERATED ALWAYS AS (upper(v)) STORED);
INSERT INTO parent VALUES (1);
INSERT INTO live (v, body) VALUES ('a', '{}');
SELECT scd_track('live', exclude => '{seen}');
SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'live_history'::regclass AND attnum > 0;

-- lastval(), row counts and RETURNING are the application's.
SELECT day(1), setval('live_k_seq', 500);
\set QUIET off
INSERT INTO live (v, p) VALUES ('b', 1) RETURNING k;
\set QUIET on
SELECT lastval();
COPY live (k, v) FROM stdin;
2	c
\.
SELECT day(2);
INSERT INTO live (k, v) VALUES (1, 'x'), (3, 'd') ON CONFLICT (k) DO UPDATE SET v = excluded.v;
SELECT day(3);
MERGE INTO live USING (VALUES (2), (3)) s(k) ON live.k = s.k WHEN MATCHED AND s.k = 2 THEN DELETE WHEN MATCHED THEN UPDATE SET k = 4;
DELETE FROM parent;
-- None of these is a change.
SELECT day(4);
UPDATE live SET v = v, body = body, seen = 1;
INSERT INTO live (k, v) VALUES (1, 'y') ON CONFLICT DO NOTHING;
SELECT versions('live_history', 'loud');
SELECT string_agg(concat(operation, ':', inserted, '/', closed), ' ' ORDER BY revision) FROM scd_log('live_history');

-- A transaction makes one version of a key, or none.
SELECT day(5);
BEGIN;
UPDATE live SET v = 'y' WHERE k = 1;
SAVEPOINT s;
DELETE FROM live;
ROLLBACK TO s;
UPDATE live SET v = 'z' WHERE k = 1;
INSERT INTO live (k, v) VALUES (9, 'brief');
DELETE FROM live WHERE k IN (4, 9);
INSERT INTO live (k, v) VALUES (4, 'd');
COMMIT;
SELECT versions('live_history');

-- A trigger that fires before scd's, and writes the row again.
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE live SET seen = 2 WHERE k = NEW.k; RETURN NULL; END $$;
CREATE TRIGGER "0" AFTER UPDATE OF v ON live FOR EACH ROW EXECUTE FUNCTION touch();
SELECT day(6);
UPDATE live SET v = 'e' WHERE k = 4;
DROP TRIGGER "0" ON live;
SELECT versions('live_history');

-- The history takes what leaves its open versions alone, and nothing else.
DELETE FROM live_history WHERE false;
TRUNCATE live_history;
CALL scd_merge('live_history', query => $$SELECT 1 k, 'w' v$$, missing_columns => 'keep');
CALL scd_forget('live_history', '{"k": 1}');
CALL scd_restore('live_history', 1);
SELECT scd_enable_triggers('live_history');
SELECT scd_unregister('live_history');
SELECT scd_revision('live_history') AS before_load \gset
CALL scd_merge('live_history', query => $$SELECT 2 k, 'late' v, timestamptz '1970-01-03' t$$, effective => 't', missing_columns => 'keep');
SELECT versions('live_history');
CALL scd_restore('live_history', :before_load);
CALL scd_forget('live_history', '{"k": 501}');

-- A correction may merge the open version with the one before.
CREATE TABLE named (k int PRIMARY KEY, v text);
INSERT INTO named VALUES (1, 'Mary');
SELECT scd_track('named');
UPDATE named SET v = 'erased';
CALL scd_correct('named_history', '{"k": 1}', '{"v": "other"}');
CALL scd_correct('named_history', '{"k": 1}', '{"v": "erased"}');
SELECT versions('named_history');

-- Writes that went unseen are reported, and tracking again mends them.
ALTER TABLE live DISABLE TRIGGER USER;
UPDATE live SET v = 'unseen' WHERE k = 1;
UPDATE live SET k = 5 WHERE k = 4;
SELECT versions('live_history');
SELECT day(7), scd_track('live');
SELECT versions('live_history');
SELECT day(8);
TRUNCATE live;
SELECT versions('live_history');
INSERT INTO live (k, v) VALUES (7, 'a');
TRUNCATE live_history, live;
INSERT INTO live (k, v) VALUES (7, 'a');
SELECT day(9);
TRUNCATE live, live_history;
SELECT versions('live_history');

-- Deferred keys can be swapped, and be held by two rows for a while.
CREATE TABLE seats (k int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text);
INSERT INTO seats VALUES (1, 'a'), (2, 'b');
SELECT scd_track('seats', options => '{"derived": {"n": "version"}}'), day(1);
UPDATE seats SET k = 3 - k;
SELECT day(2);
BEGIN;
UPDATE seats SET k = 2 WHERE v = 'b';
UPDATE seats SET k = 1 WHERE v = 'a';
COMMIT;
SELECT day(3);
BEGIN;
INSERT INTO seats VALUES (1, 'guest'), (2, 'heir');
DELETE FROM seats WHERE v IN ('guest', 'b');
COMMIT;
SELECT versions('seats_history', 'v || n');

-- Type 1 columns, and columns whose names scd would use.
CREATE TABLE visits (k int NOT NULL UNIQUE, v text, last text, is_current text);
SELECT scd_track('visits', 'track.past', '{k}', guard => 'trigger', options => '{"type1": ["last"], "type1_scope": "all"}');
INSERT INTO visits VALUES (1, 'a', 'p', 'mine');
SELECT day(4);
UPDATE visits SET v = 'b';
SELECT day(5);
UPDATE visits SET last = 'q';
SELECT versions('past', 'concat(v, last, is_current, scd_is_current)');

-- Untracked, it is an ordinary dimension. Tracking into one catches up.
SELECT scd_untrack('visits');
UPDATE past SET v = 'edited' WHERE scd_is_current;
SELECT day(6), scd_track('visits', 'past');
SELECT versions('past');

-- Refusals.
CREATE TABLE loose (k int UNIQUE, v text NOT NULL, id int PRIMARY KEY);
SELECT scd_track('loose', business_key => '{k}');
SELECT scd_track('loose', exclude => '{id}');
SELECT scd_track('loose', exclude => '{nothing}');
SELECT scd_track('loose', 'parent');
SELECT scd_track('loose', 'past');
SELECT scd_track('loose', options => '{"type0": ["v"]}');
ALTER TABLE loose ADD since timestamptz;
SELECT scd_track('loose', options => '{"valid_from": "since"}');
\set VERBOSITY terse
SELECT scd_track('loose', options => '{"colour": 1}');
\set VERBOSITY default
SELECT scd_track('visits', 'other');
SELECT scd_track('past');
SELECT scd_track('scd_dimensions');
SELECT scd_register('visits', '{k}');
SELECT scd_untrack('past');
ALTER TABLE loose DROP id;
SELECT scd_track('loose');

-- An undo of a time that two transactions were given would take back both. They can also commit in one microsecond, which is staged here.
CREATE TABLE mine (k int PRIMARY KEY);
CREATE TABLE yours (k int PRIMARY KEY);
SELECT scd_track('mine'), scd_track('yours');
SET scd.effective_time = '2001-02-03';
INSERT INTO mine VALUES (1);
INSERT INTO yours VALUES (1);
RESET scd.effective_time;
CALL scd_undo('20010203-000000-000000');
UPDATE mine_history_scd_log SET changed_at = '2001-02-03', details = details #- '{arguments,effective_time}' WHERE revision > 0;
UPDATE yours_history_scd_log SET changed_at = '2001-02-03', details = details #- '{arguments,effective_time}' WHERE revision > 0;
CALL scd_undo('20010203-000000-000000');
SELECT * FROM mine, yours;

-- A chosen time holds for the writes that follow it, and one transaction can be undone by it.
BEGIN;
INSERT INTO mine VALUES (2);
SET LOCAL scd.effective_time = '2001-02-04';
INSERT INTO mine VALUES (3);
INSERT INTO yours VALUES (3);
COMMIT;
SELECT k, valid_from = '2001-02-04' FROM mine_history WHERE k > 1 ORDER BY k;
CALL scd_undo('20010204-000000-000000');
SELECT * FROM mine, yours ORDER BY 1;

-- Where the audit is off or pruned, only a single row is known to have had one writer.
CREATE TABLE unaudited (k int PRIMARY KEY);
CREATE TABLE pruned (k int PRIMARY KEY);
SELECT scd_track('unaudited', options => '{"audit": false}'), scd_track('pruned');
SET scd.effective_time = '2001-02-05';
INSERT INTO unaudited VALUES (1);
INSERT INTO unaudited VALUES (2);
SET scd.effective_time = '2001-02-06';
INSERT INTO pruned VALUES (1);
CALL scd_prune('pruned_history', audit_before => clock_timestamp());
INSERT INTO pruned VALUES (2);
SET scd.effective_time = '2001-02-07';
INSERT INTO unaudited VALUES (3);
RESET scd.effective_time;
CALL scd_undo('20010205-000000-000000');
CALL scd_undo('20010206-000000-000000');
CALL scd_undo('20010207-000000-000000');
INSERT INTO pruned VALUES (3), (4);
SELECT max(transaction) AS since_prune FROM scd_activity(live => 'pruned') \gset
CALL scd_undo(:'since_prune');
SELECT (SELECT array_agg(k ORDER BY k) FROM unaudited), (SELECT array_agg(k ORDER BY k) FROM pruned);
-- An undo does not cut a later row's reference.
ALTER TABLE mine ADD code text UNIQUE;
CREATE TABLE referring (code text REFERENCES mine (code) ON UPDATE SET NULL);
UPDATE mine SET code = 'new' WHERE k = 1;
SELECT max(transaction) AS coding FROM scd_activity(live => 'mine') \gset
INSERT INTO referring VALUES ('new');
\set VERBOSITY sqlstate
CALL scd_undo(:'coding');
DELETE FROM referring RETURNING code;
CALL scd_undo(:'coding');
SELECT count(code) FROM mine;

-- A row that comes back gets the defaults of columns that came after it went, and keeps a null of its own.
DELETE FROM mine WHERE k = 1;
ALTER TABLE mine ADD n serial, ADD kind char(3) DEFAULT 'new';
UPDATE mine SET kind = NULL;
DELETE FROM mine;
SELECT max(transaction) AS deleting FROM scd_activity(live => 'mine') \gset
CALL scd_undo(:'deleting');
CALL scd_revert('mine', '{"k": 1}', '2001-02-03');
SELECT k, n, kind FROM mine ORDER BY k;

SET client_min_messages = error;
DROP SCHEMA track CASCADE;
