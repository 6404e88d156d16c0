-- Dropping unchanged rows first must find the very changes that the join of all rows finds.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
SET work_mem = '64kB';
CREATE SCHEMA narrow;
SET search_path = narrow, public;

CREATE TABLE source AS
SELECT n::numeric AS id, 'k' || n % 3 AS "Part", nullif(n % 7, 0) AS size, timestamp '2024-01-01' AS at,
       CASE n WHEN 7 THEN (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i) ELSE md5(n::text) END AS note
FROM generate_series(1, 5000) n;
CREATE TABLE kept AS SELECT *, 'id' AS scd_id, at AS updated, at AS starts, nullif(at, at) AS ends, 'False' AS deleted FROM source;
UPDATE kept SET deleted = 'True' WHERE id IN (1, 100);
UPDATE kept SET updated = '2023-01-01' WHERE id IN (2, 200);
UPDATE kept SET ends = '2024-01-02' WHERE id IN (3, 300);
SELECT FROM scd_register('kept', '{id,Part}', valid_from => 'starts', valid_to => 'ends', is_current => NULL, surrogate => 'none', guard => 'trigger');

-- Whether rows were dropped first, the number of changes, and in how many the two ways differ.
CREATE FUNCTION compare(query text, overrides jsonb, OUT is_narrowed boolean, OUT changes bigint, OUT differing bigint) LANGUAGE plpgsql AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered('kept');
    c scd_internal.dbt_config := scd_internal.dbt_config_of('{"strategy": "timestamp", "unique_key": ["id", "\"Part\""], "updated_at": "at",
        "row_changed": "snapshotted_data.starts < source_data.at", "hard_deletes": "invalidate", "dbt_valid_from": "starts",
        "dbt_updated_at": "updated", "dbt_is_deleted": "deleted"}' || overrides);
    chosen text := scd_internal.dbt_changes_query(d, query, c);
    whole text := scd_internal.dbt_join_query(d, c, query, scd_internal.dbt_stored_rows_query(d));
BEGIN
    is_narrowed := chosen <> whole;
    EXECUTE format('WITH a AS (%s), b AS (%s) SELECT (SELECT count(*) FROM a), count(*) '
                   'FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) x', chosen, whole) INTO changes, differing;
END
$$;
\set checked '{"strategy": "check", "row_changed": "(snapshotted_data.size, snapshotted_data.note) IS DISTINCT FROM (source_data.size, source_data.note)"}'

-- 50 keys go and 50 change. Key 4 is repeated as it is, key 5 with a change, and key 6 has another spelling. Two rows are new.
DELETE FROM source WHERE id % 100 = 0;
UPDATE source SET at = '2024-02-01', size = 9 WHERE id % 100 = 50;
UPDATE source SET id = 6.0 WHERE id = 6;
INSERT INTO source SELECT * FROM source WHERE id = 4;
INSERT INTO source VALUES (5, 'k2', 9, '2024-02-01', ''), (0, 'k0', 1, NULL, ''), (NULL, 'k0', 1, NULL, '');
SELECT strategy ->> 'strategy', hard_deletes, query, result.*
FROM unnest(ARRAY['{"strategy": "timestamp"}', :'checked']::jsonb[]) strategy, unnest('{ignore,invalidate,new_record}'::text[]) hard_deletes,
     unnest(ARRAY['TABLE source', 'TABLE source ORDER BY note', 'TABLE source LIMIT 0']) query,
     compare(query, strategy || jsonb_build_object('hard_deletes', hard_deletes)) result
ORDER BY 1, 2, 3;

-- After a column was added, dbt takes every row for a change.
SELECT * FROM compare('TABLE source', '{"strategy": "check", "row_changed": "(TRUE)"}');
-- Only dbt's own condition is known to be false for a row and itself.
SELECT scd_internal.dbt_self_test(scd_internal.dbt_config_of(jsonb_build_object('strategy', 'check', 'row_changed', '(' || start ||
    'snapshotted_data."a" != source_data."a" or (((snapshotted_data."a" is null) and not (source_data."a" is null))
     or ((not snapshotted_data."a" is null) and (source_data."a" is null))))')), '{a}') = 'false'
FROM unnest(ARRAY['', 'TRUE or ']) start;
-- A type 1 column is compared too.
BEGIN;
SELECT FROM scd_alter('kept', type1 => '{note}');
UPDATE source SET note = 'seen' WHERE id % 100 = 60;
SELECT * FROM compare('TABLE source', '{"strategy": "check", "row_changed": "snapshotted_data.size IS DISTINCT FROM source_data.size"}');
ROLLBACK;
-- Another type matters only in a column that is read.
SELECT * FROM compare('SELECT id, "Part", size::bigint, at, note FROM source', '{}');
SELECT * FROM compare('SELECT id, "Part", size::bigint, at, note FROM source', :'checked');
SELECT * FROM compare('SELECT id, "Part" COLLATE "C", size, at, note FROM source', '{}');
SELECT * FROM compare('TABLE source', '{"unique_key": ["id", "lower(\"Part\")"]}');

-- Only the rest comes back, and the queries have the rights of the caller.
CREATE VIEW remainder AS
SELECT * FROM scd_internal.dbt_remainder('SELECT id::int, size FROM source WHERE id IN (8, 9, 50)',
                                         'SELECT id::int, size, id = 9 FROM kept WHERE id IN (8, 9, 50, 100)', '{1,2}', 1) r(id int, size int, in_source boolean);
TABLE remainder ORDER BY 1, 3;
CREATE ROLE regress_dbt_reader;
GRANT USAGE ON SCHEMA narrow TO regress_dbt_reader;
GRANT SELECT ON remainder, kept TO regress_dbt_reader;
SET ROLE regress_dbt_reader;
TABLE remainder;
RESET ROLE;
GRANT SELECT ON source TO regress_dbt_reader;
ALTER TABLE source ENABLE ROW LEVEL SECURITY;
SET ROLE regress_dbt_reader;
SELECT count(*), bool_or(in_source) FROM remainder;
RESET ROLE;

SELECT * FROM scd_internal.dbt_remainder('SELECT 1', 'SELECT 1, false', '{1}', 1) r(id text, in_source boolean);
SELECT * FROM scd_internal.dbt_remainder('SELECT 1', 'SELECT 1', '{1}', 1) r(id int, in_source boolean);
SELECT * FROM scd_internal.dbt_remainder('SELECT 1', 'SELECT 1, false', '{2}', 1) r(id int, in_source boolean);

DROP SCHEMA narrow CASCADE;
DROP ROLE regress_dbt_reader;
