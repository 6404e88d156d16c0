-- Sources with columns that the dimension lacks, or without some that it has.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
\pset null '-'
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA drift;
SET search_path = drift, public;

CREATE FUNCTION columns_of(regclass) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
      AND attname NOT IN ('valid_from', 'valid_to', 'is_current', 'scd_key') $$;
CREATE TABLE d (k int, v text, w text);
SELECT scd_register('d', '{k}', type2 => '{v}');
CALL scd_merge('d', query => $$SELECT 1 k, 'a' v, 'p' w$$, as_of => '2024-01-01');

-- A new column is named, whether it is ignored or refused.
CREATE VIEW wider AS SELECT 1 k, 'a' v, 'p' w, 7.5::numeric(4, 1) depth, 'x'::varchar(3) COLLATE "C" "Tag";
CALL scd_merge('d', 'wider', as_of => '2024-01-02');
CALL scd_merge('d', 'wider', as_of => '2024-01-02', new_columns => 'error');

-- Columns that other arguments use are not new, in any letter case.
SELECT updated FROM scd_apply('d', query => $$SELECT 1 "K", 'a' "V", 'p' w, '2024-01-01' "At", 1 seq, 'u' op, 0 flaws$$,
    effective => 'at', tiebreak => 'SEQ', delete_when => $$op = 'd'$$, reject_when => 'flaws > 0', new_columns => 'error');

-- A dry run counts as if it had added them. Neither it nor a failed load leaves one behind.
SELECT inserted, updated FROM scd_apply('d', 'wider', as_of => '2024-01-02', new_columns => 'add', dry_run => true);
CALL scd_merge('d', query => $$SELECT NULL::int k, 'a' v, 'p' w, 1 depth$$, new_columns => 'add');
SELECT columns_of('d'), type1 FROM scd_dimensions WHERE dimension = 'd'::regclass;

-- Only the owner adds columns, but anyone may ask for that while there is nothing to add.
CREATE ROLE regress_scd_loader;
GRANT USAGE ON SCHEMA drift TO regress_scd_loader;
GRANT SELECT, INSERT, UPDATE ON d, wider TO regress_scd_loader;
SET ROLE regress_scd_loader;
CALL scd_merge('d', 'wider', as_of => '2024-01-02', new_columns => 'add');
\echo :LAST_ERROR_SQLSTATE
CALL scd_merge('d', 'wider', as_of => '2024-01-02', new_columns => 'add', dry_run => true);
SELECT source_rows FROM scd_apply('d', query => 'SELECT k, v, w FROM wider', as_of => '2024-01-02', new_columns => 'add');
RESET ROLE;

-- Type, length and collation come from the source.
SELECT scd_revision('d') AS narrow \gset
SELECT inserted, updated FROM scd_apply('d', 'wider', as_of => '2024-01-02', new_columns => 'add');
SELECT columns_of('d');
SELECT depth, "Tag", pg_collation_for("Tag") FROM d;
SELECT inserted, updated FROM scd_apply('d', 'wider', as_of => '2024-01-02', new_columns => 'add');

-- A restore empties the columns and keeps them, and can be undone.
SELECT scd_revision('d') AS wide \gset
SET client_min_messages = warning;
CALL scd_restore('d', :narrow);
SELECT k, v, w, depth, "Tag" FROM d;
CALL scd_restore('d', :wide);
SELECT k, v, w, depth, "Tag" FROM d;

-- Missing columns: an error, the key's value at that time, or null.
CALL scd_merge('d', query => $$SELECT 1 k, 'b' v$$, as_of => '2024-01-03');
\echo :LAST_ERROR_SQLSTATE
CALL scd_merge('d', query => $$SELECT 'b' v$$, missing_columns => 'null');
CALL scd_merge('d', query => $$SELECT k, 'b' v FROM generate_series(1, 2) k$$, as_of => '2024-01-03', missing_columns => 'keep');
CALL scd_merge('d', query => $$SELECT 1 k, 'c' v$$, as_of => '2024-01-05', missing_columns => 'null');
CALL scd_merge('d', query => $$SELECT 1 k, 'late' v, '2024-01-04' at$$, effective => 'at', missing_columns => 'keep');
SELECT k, v, w, depth, valid_from::date FROM d ORDER BY k, valid_from;

-- A row that says "gone" needs no values. After it there is nothing to keep.
CALL scd_merge('d', query => $$SELECT 2 k, 'b' v, 'q' w$$, as_of => '2024-01-06', missing_columns => 'keep');
CALL scd_merge('d', query => $$SELECT 2 k$$, as_of => '2024-01-07', delete_when => 'true');
CALL scd_merge('d', query => $$SELECT 2 k$$, as_of => '2024-01-08', delete_when => 'false');
CALL scd_merge('d', query => $$SELECT 2 k, 'b' v$$, as_of => '2024-01-08', missing_columns => 'keep');
SELECT v, w, valid_from::date, valid_to::date FROM d WHERE k = 2 ORDER BY valid_from;

-- Which list an added column joins. As type 2, its first value starts a version.
CREATE TABLE neither (k int, v text, w text);
CREATE TABLE only1 (LIKE neither);
CREATE TABLE only2 (LIKE neither);
CREATE TABLE both_lists (LIKE neither);
CREATE TABLE flat (LIKE neither);
CREATE TABLE parted (LIKE neither) PARTITION BY HASH (k);
CREATE TABLE parted0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted1 (w text, v text, k int);
ALTER TABLE parted ATTACH PARTITION parted1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT scd_register('neither', '{k}'), scd_register('only1', '{k}', type1 => '{w}'),
       scd_register('only2', '{k}', type2 => '{v}'), scd_register('both_lists', '{k}', '{v}', '{w}'),
       scd_register('flat', '{k}', scd_type => 1), scd_register('parted', '{k}', '{v}', guard => 'trigger');
SELECT scd_enable_triggers('only2');
CREATE VIEW kinds AS SELECT unnest('{neither,only1,only2,both_lists,flat,parted}'::regclass[]) AS dimension;
SELECT sum(inserted) FROM kinds, scd_apply(dimension, query => $$SELECT k, 'a' v, 'p' w FROM generate_series(1, 4) k$$);
SELECT dimension, inserted, closed, updated
FROM kinds, scd_apply(dimension, query => $$SELECT k, 'a' v, 'p' w, k * 10 n FROM generate_series(1, 4) k$$, new_columns => 'add');
SELECT dimension, type2, type1 FROM kinds JOIN scd_dimensions USING (dimension) ORDER BY dimension::text;
SELECT tableoid::regclass, k, v, w, n FROM parted ORDER BY k;
UPDATE only2 SET v = 'b' WHERE k = 1 RETURNING v, n;
CALL scd_restore('parted', 1);
SELECT count(*), count(n) FROM parted;
SELECT dimension, problem FROM kinds, scd_check(dimension) WHERE severity = 'error';

-- A domain gives its base type: stored rows have no value, so neither NOT NULL nor a default fits.
CREATE DOMAIN code AS varchar(2) NOT NULL DEFAULT 'zz';
CALL scd_merge('flat', query => $$SELECT 1 k, 'ab'::code c$$, new_columns => 'add', missing_columns => 'keep');
SELECT columns_of('flat');
SELECT k, c FROM flat ORDER BY k;

-- The source is read as it was before the dimension grew.
CALL scd_merge('only2', query => $$SELECT o.*, 12345 seq, now()::text at, 1 extra FROM only2 o WHERE is_current$$,
    effective => 'at', tiebreak => 'seq', new_columns => 'add', on_error => 'reject', delete_when => 'valid_to IS NOT NULL');
SELECT k, v, extra FROM only2 WHERE is_current ORDER BY k;

-- Names that cannot become columns.
CALL scd_merge('flat', query => $$SELECT 1 k, 1 "Size", 2 "SIZE"$$, new_columns => 'add', missing_columns => 'keep');
CALL scd_merge('flat', query => $$SELECT 1 k, 'a' v, 'b' "V"$$, new_columns => 'add', missing_columns => 'keep');
CALL scd_merge('flat', query => $$SELECT 1 k, 1 xmin$$, new_columns => 'add', missing_columns => 'keep');
CALL scd_merge('flat', query => format('SELECT 1 k, 1 %s_a, 2 %1$s_b', repeat('n', 63)), new_columns => 'add', missing_columns => 'keep');
SELECT columns_of('flat');

-- Values for columns that no load takes from a source are not dropped in silence.
ALTER TABLE both_lists ADD note text, ADD twice int GENERATED ALWAYS AS (k * 2) STORED;
RESET client_min_messages;
SELECT updated FROM scd_apply('both_lists', query => $$SELECT 1 k, 'x' "Note", 5 twice, true is_current$$,
    new_columns => 'add', missing_columns => 'keep');
SELECT updated FROM scd_apply('both_lists', query => $$SELECT k, '{"k": 9, "note": "x", "is_current": false}' doc FROM generate_series(1, 2) k$$,
    json_column => 'doc', new_columns => 'add', missing_columns => 'keep');
SELECT k, note, twice, is_current FROM both_lists WHERE k IN (1, 9);

-- An argument may use such a name.
SELECT updated FROM scd_apply('both_lists', query => $$SELECT 1 k, now() valid_from, false is_current$$,
    effective => 'valid_from', reject_when => 'is_current', missing_columns => 'keep');

-- A row that turns out bad only against the history adds no column either.
CREATE TABLE pruned (k int);
SELECT scd_register('pruned', '{k}');
CALL scd_merge('pruned', query => 'SELECT 1 k', as_of => '2020-02-01');
CALL scd_prune('pruned', marks_before => '2020-03-01');
CALL scd_merge('pruned', json_column => 'doc', effective => 'at', new_columns => 'add', missing_columns => 'null', on_error => 'reject',
    query => $$VALUES ('{"k": 1, "at": "2020-01-01", "old": 1}'), ('{"k": 2, "at": "2020-04-01", "new": 1}')$$, rename => '{"column1": "doc"}');
SELECT columns_of('pruned');

SET client_min_messages = warning;
DROP SCHEMA drift CASCADE;
DROP ROLE regress_scd_loader;
