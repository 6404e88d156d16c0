-- Pruning and erasure.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA erasing;
SET search_path = erasing, public;

CREATE TABLE d (k int, v text);
SELECT scd_register('d', '{k}');
CREATE TABLE s (k text, v text, t timestamptz);
CREATE FUNCTION load(rows text) RETURNS bigint LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
    DELETE FROM s;
    INSERT INTO s SELECT m[1], m[2], make_date(2024, 1, m[3]::int) FROM regexp_matches(rows, '(\w+):(\w+)@(\d+)', 'g') m;
    RETURN revision FROM scd_apply('d', 's', effective => 't', reject_when => 'v = ''bad''', on_error => 'reject');
END $$;
CREATE VIEW history AS
SELECT string_agg(format('%s:%s[%s,%s)', k, v, extract(day FROM valid_from), extract(day FROM valid_to)), ' ' ORDER BY k, valid_from) FROM d;
CREATE VIEW marks AS SELECT string_agg(key_1 || '@' || extract(day FROM at), ' ' ORDER BY key_1, at) FROM d_scd_marks;

SELECT load('1:secret@1 1:secret@2 01:bad@3 2:a@1 2:a@2 2:bad@3 x:a@1');
SELECT load('1:secret2@5 2:a@8');
SELECT revision, data->>'k' FROM scd_rejects('d') ORDER BY 2;

-- A key must be given in full, and an erasure never cascades.
CALL scd_forget('d', NULL);
CALL scd_forget('d', '1');
CALL scd_forget('d', '{"k": null}');
CALL scd_forget('d', '{"k": 1, "v": "secret"}');
CALL scd_forget('d', '{"id": 1}');
CALL scd_forget('d', '{"k": 1.4}');
CREATE TABLE f (customer bigint REFERENCES d ON DELETE CASCADE);
INSERT INTO f SELECT scd_key FROM d WHERE v = 'secret';
CALL scd_forget('d', '{"k": 1}');
DROP TABLE f;

CALL scd_forget('d', '{"K": "1"}');
TABLE history;
TABLE marks;
SELECT data->>'k' FROM scd_rejects('d') ORDER BY 1;
SELECT count(*) FROM d_scd_changes WHERE lines ~ '(?n)^.\t1\t|secret';
SELECT operation, deleted, details->'arguments' FROM scd_log('d') WHERE revision = 3;
CALL scd_forget('d', '{"k": 1}', missing_ok => true);

-- Pruning the audit keeps the state after the last pruned revision.
SELECT changed_at AS second FROM scd_log('d') WHERE revision = 2 \gset
CALL scd_prune('d', audit_before => '2000-01-01');
SELECT count(*) FROM scd_log('d');
CALL scd_prune('d', audit_before => :'second');
SELECT min(revision), (SELECT min(revision) FROM d_scd_changes), (SELECT count(*) FROM scd_rejects('d')) FROM scd_log('d');
SELECT k, v FROM scd_at_revision(NULL::d, 1);
CALL scd_restore('d', 0);
SELECT count(*) FROM scd_changes('d', 1);
SELECT scd_revision('d', :'second'::timestamptz - interval '1 microsecond');

-- Pruned marks stay pruned through a restore, and so does the limit on loads.
SELECT load('2:a@9 2:a@3');
CALL scd_prune('d', marks_before => '2024-01-04');
CALL scd_prune('d', marks_before => '2024-01-02');
TABLE marks;
CALL scd_restore('d', 1);
TABLE marks;
SELECT load('2:b@3 2:c@6');
TABLE history;
SELECT data->>'v' FROM scd_rejects('d');

-- TRUNCATE lifts the limit, and undoing that brings it back.
TRUNCATE d;
SELECT load('2:b@3');
TABLE history;
CALL scd_restore('d', 7);
TABLE history;
SELECT name, at FROM d_scd_state;

CALL scd_prune('d');
CALL scd_prune('d', marks_before => 'tomorrow');
BEGIN ISOLATION LEVEL SERIALIZABLE;
CALL scd_prune('d', now());
ROLLBACK;

-- Changes behind the horizon cannot be searched, so they all go.
UPDATE d SET v = 'secret';
SELECT scd_alter('d', audit => false);
CALL scd_forget('d', '{"k": 2}');
SELECT count(*) FROM d_scd_changes;

SET client_min_messages = warning;
DROP SCHEMA erasing CASCADE;
