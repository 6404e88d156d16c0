-- A bad row fails the load, or is set aside with its reason.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
\pset null '-'
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA bad_rows;
SET search_path = bad_rows, public;
SET client_min_messages = error;

CREATE DOMAIN percent AS int CHECK (VALUE BETWEEN 0 AND 100);
CREATE TABLE d (k int, v varchar(3) NOT NULL, w percent);
SELECT scd_register('d', '{k}', type2 => '{v}');
CREATE VIEW history AS
    SELECT string_agg(format('%s:%s[%s,%s)', k, v, extract(day FROM valid_from), extract(day FROM valid_to)), ' '
                      ORDER BY k, valid_from) FROM d;
CREATE TABLE staging (k text, v text, w text, at text, seq text);
INSERT INTO staging VALUES
    (NULL, 'a', '1', '2024-01-02', '1'), ('x', 'a', '1', '2024-01-02', '1'),
    ('1', 'a', '1', NULL, '1'), ('2', 'a', '1', 'infinity', '1'), ('3', 'a', '1', '-infinity', '1'),
    ('4', 'a', '1', '2999-01-01', '1'), ('5', 'a', '1', '2024-02-30', '1'), ('6', 'a', '1', 'first', '1'),
    ('7', 'long', '1', '2024-01-02', '1'), ('8', NULL, '1', '2024-01-02', '1'), ('9', 'a', 'n/a', '2024-01-02', '1'),
    ('10', 'a', '101', '2024-01-02', '1'), ('11', 'bad', '1', '2024-01-02', '1');

CREATE FUNCTION load(query text, on_error text, mode text = 'upsert', dry_run boolean = false) RETURNS scd_result
LANGUAGE sql AS $$
    SELECT * FROM scd_apply('d', query => query, mode => mode, effective => 'at', as_of => '2024-01-03', tiebreak => 'seq',
                            reject_when => $c$v = 'bad'$c$, on_error => on_error, dry_run => dry_run) $$;
CREATE FUNCTION failure(bad staging) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    PERFORM load(format($q$SELECT * FROM (VALUES ('20', 'a', '1', '2024-01-02', '1'), (%L, %L, %L, %L, %L)) r(k, v, w, at, seq)$q$,
                        bad.k, bad.v, bad.w, bad.at, bad.seq), 'abort');
    RETURN 'loaded';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN concat_ws(' | ', SQLSTATE, SQLERRM, detail);
END $$;

-- Each kind fails the load by itself, and takes the sound row before it along.
SELECT failure(staging) FROM staging;
SELECT count(*), scd_revision('d') FROM d;

-- Set aside, each is kept whole. A dry run only counts.
SELECT inserted FROM load($$SELECT k, 'old' v, 1 w, '2024-01-01' at, 1 seq FROM generate_series(1, 13) k$$, 'abort');
INSERT INTO staging VALUES ('12', 'new', '1', '2024-01-02', '1');
SET client_min_messages = warning;
SELECT source_rows, inserted, rejected FROM load('TABLE staging', 'reject', dry_run => true);
SET client_min_messages = error;
SELECT count(*) FROM scd_rejects('d');
BEGIN;
SELECT source_rows, inserted, closed, rejected FROM load('TABLE staging', 'reject');
SELECT data->'k', reason FROM scd_rejects('d') WHERE revision = scd_revision('d');
SELECT to_jsonb(staging) FROM staging EXCEPT SELECT data FROM scd_rejects('d');
ROLLBACK;

-- In a snapshot a rejected key is not absent: only 12 changes, and only 13 is gone.
SELECT source_rows, inserted, closed, rejected FROM load($$SELECT * FROM staging WHERE k <> 'x'$$, 'reject', 'snapshot');
SELECT k, v, valid_from::date, valid_to::date FROM d WHERE v <> 'old' OR NOT is_current ORDER BY k, valid_from;

-- The same without times, without history, and from documents.
TRUNCATE d;
CREATE TABLE flat (k int, v varchar(3) NOT NULL, w percent);
SELECT scd_register('flat', '{k}', scd_type => 1);
CREATE VIEW both_kinds AS SELECT unnest('{d,flat}'::regclass[]) AS dimension;
SELECT sum(inserted) FROM both_kinds, scd_apply(dimension, query => $$SELECT k, 'a' v, 1 w FROM generate_series(1, 5) k$$,
    mode => 'snapshot', as_of => '2024-01-01');
CREATE TABLE raw (doc text);
INSERT INTO raw VALUES ('{"k": 1, "v": "b", "w": 1}'), ('{"k": 2, "v": "b", "w": "full"}'), ('{"k": 3, "v": "b"}'),
    ('{"k": 4, "v": "b", "w": 1, "new": 1}');
SELECT dimension, closed, updated, deleted, rejected FROM both_kinds, scd_apply(dimension, 'raw', json_column => 'doc',
    mode => 'snapshot', as_of => '2024-01-02', new_columns => 'error', on_error => 'reject');
TABLE history;
SELECT string_agg(k || v, ' ' ORDER BY k) FROM flat;

-- A key in a column of its own outlasts a broken document.
SELECT closed, rejected FROM scd_apply('d', query => $$SELECT k, '{"v": ' doc FROM generate_series(1, 4) k$$, json_column => 'doc',
    mode => 'snapshot', as_of => '2024-01-03', on_error => 'reject');
SELECT DISTINCT reason FROM scd_rejects('d') WHERE revision = scd_revision('d');

-- A row without a readable key may be any key that the snapshot lacks.
SET client_min_messages = warning;
SELECT deleted FROM scd_apply('flat', query => $$SELECT unnest('{1,2,3,four}'::text[]) k, 'a' v, 1 w$$,
    mode => 'snapshot', on_error => 'reject');
BEGIN;
SELECT deleted, rejected FROM scd_apply('flat', query => $$SELECT unnest('{1,2,3,4,five}'::text[]) k, 'a' v, 1 w$$,
    mode => 'snapshot', on_error => 'reject');
ROLLBACK;
CALL scd_merge('flat', query => $$SELECT jsonb_build_object('id', k, 'v', v, 'w', w) doc FROM flat$$, json_column => 'doc',
    mode => 'snapshot', on_error => 'reject');
SELECT count(*) FROM flat;
SET client_min_messages = error;

-- A row with nothing to keep for a NOT NULL column is bad too.
CALL scd_merge('flat', query => $$SELECT 9 k, 1 w$$, missing_columns => 'keep');
SELECT inserted, rejected FROM scd_apply('flat', query => $$SELECT 9 k, 1 w$$, missing_columns => 'keep', on_error => 'reject');
SELECT reason, data FROM scd_rejects('flat') WHERE revision = scd_revision('flat');

-- These are faults of the load, not of a row.
CALL scd_merge('flat', query => $$SELECT 1 k, 'a' v, 1 w$$, as_of => 'infinity', on_error => 'reject');
CALL scd_merge('flat', query => $$SELECT 1 k, unnest('{a,b}'::text[]) v, 1 w, date '2024-02-01' at$$, effective => 'at',
    on_error => 'reject');
CALL scd_merge('flat', query => $$SELECT 1 k, 'a' v$$, on_error => 'reject');
CALL scd_merge('flat', 'raw', json_column => 'doc', reject_when => $$(doc::jsonb->>'w')::int < 0$$, on_error => 'reject');

-- A condition that is NULL rejects nothing. A path condition raises no error.
SELECT rejected FROM scd_apply('flat', query => $$SELECT 1 k, 'b' v, NULL::int w$$, reject_when => 'w < 0', on_error => 'reject');
SELECT rejected FROM scd_apply('flat', 'raw', json_column => 'doc', missing_columns => 'keep',
    reject_when => $$doc::jsonb @@ '$.w > 0'$$, on_error => 'reject');

-- Among many rows, each is either loaded or set aside, wherever the bad ones fall.
CREATE TABLE many (k int, n int);
SELECT scd_register('many', '{k}', guard => 'trigger');
CREATE VIEW mixed AS
    SELECT k, CASE WHEN k % 97 = 1 OR k BETWEEN 500 AND 800 OR k = 3000 THEN 'x' ELSE '' END || k AS n FROM generate_series(1, 3000) k;
SELECT inserted, rejected, (SELECT count(*) FROM mixed WHERE n LIKE 'x%') FROM scd_apply('many', 'mixed', on_error => 'reject');
(TABLE mixed) EXCEPT ALL (SELECT k, n::text FROM many UNION ALL SELECT (data->'k')::int, data->>'n' FROM scd_rejects('many'));

-- scd_forget finds a key's rejected rows, however the source spelled the key.
CREATE TABLE person (id int, born date, age int);
SELECT scd_register('person', '{id,born}');
SELECT rejected FROM scd_apply('person', on_error => 'reject', formats => '{"born": "DD/MM/YYYY"}', query => $$SELECT * FROM (VALUES
    (' 007', '01/02/2000', 'x'), ('7', '02/01/2000', 'other day'), ('8', '01/02/2000', 'other id')) r("ID", born, age)$$);
SELECT rejected FROM scd_apply('person', json_column => 'doc', on_error => 'reject',
    query => $$SELECT '{"id": 7.0, "Born": "2000-02-01", "age": "x"}'::json doc$$);
SELECT rejected FROM scd_apply('person', json_column => 'doc', on_error => 'reject',
    query => $$SELECT 7 id, date '2000-02-01' born, '{broken' doc$$);
CALL scd_forget('person', '{"id": 7, "born": "2000-02-01"}');
SELECT data FROM scd_rejects('person');

DROP SCHEMA bad_rows CASCADE;
