-- Loading. options.c describes each argument.

CREATE PROCEDURE scd_merge(
    dimension regclass, source regclass = NULL, query text = NULL,
    mode text = 'upsert', effective text = NULL, as_of scd_time = NULL,
    delete_when text = NULL, tiebreak text = NULL, late text = 'splice', corrections text = 'error',
    max_delete_fraction float8 = 0.2, max_future interval = '1 day',
    new_columns text = 'ignore', missing_columns text = 'error', json_column text = NULL,
    reject_when text = NULL, on_error text = 'abort', dry_run boolean = false,
    rename jsonb = NULL, formats jsonb = NULL, trim_text boolean = NULL, backfill text[] = NULL,
    envelope text = NULL, missing_values text[] = NULL, max_reject_fraction float8 = NULL,
    scope jsonb = NULL, as_of_column text = NULL, max_change_fraction float8 = NULL,
    effective_to text = NULL, effective_to_inclusive boolean = NULL, complete_by text[] = NULL,
    content bytea = NULL, file text = NULL, file_format text = 'csv', encoding text = 'UTF8')
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_merge';
COMMENT ON PROCEDURE scd_merge IS 'loads change events or a snapshot into a dimension';

CREATE FUNCTION scd_apply(
    dimension regclass, source regclass = NULL, query text = NULL,
    mode text = 'upsert', effective text = NULL, as_of scd_time = NULL,
    delete_when text = NULL, tiebreak text = NULL, late text = 'splice', corrections text = 'error',
    max_delete_fraction float8 = 0.2, max_future interval = '1 day',
    new_columns text = 'ignore', missing_columns text = 'error', json_column text = NULL,
    reject_when text = NULL, on_error text = 'abort', dry_run boolean = false,
    rename jsonb = NULL, formats jsonb = NULL, trim_text boolean = NULL, backfill text[] = NULL,
    envelope text = NULL, missing_values text[] = NULL, max_reject_fraction float8 = NULL,
    scope jsonb = NULL, as_of_column text = NULL, max_change_fraction float8 = NULL,
    effective_to text = NULL, effective_to_inclusive boolean = NULL, complete_by text[] = NULL,
    content bytea = NULL, file text = NULL, file_format text = 'csv', encoding text = 'UTF8')
    RETURNS scd_result LANGUAGE c AS 'MODULE_PATHNAME', 'scd_apply';
COMMENT ON FUNCTION scd_apply IS 'scd_merge as a function that returns its counts; call it as SELECT * FROM scd_apply(...)';

CREATE FUNCTION scd_internal.load(dimension regclass, options jsonb) RETURNS scd_result
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_load';
COMMENT ON FUNCTION scd_internal.load IS 'scd_apply with its options in an object, where a flow adds its name and checkpoint';

CREATE FUNCTION scd_internal.load_options()
RETURNS TABLE (name text, type regtype, in_flows boolean, for_facts boolean, names_column boolean, is_condition boolean)
    LANGUAGE c IMMUTABLE ROWS 30 AS 'MODULE_PATHNAME', 'scd_load_options';
COMMENT ON FUNCTION scd_internal.load_options IS 'the options of a load, and what flows must know of each';

CREATE FUNCTION scd_internal.checkpoints(dimension regclass, flow text) RETURNS TABLE (file text, value bigint, rewound_to timestamptz)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_checkpoints';
COMMENT ON FUNCTION scd_internal.checkpoints IS 'the checkpoint that a flow last stored in a dimension, or one for each of its files';

CREATE FUNCTION scd_internal.checkpoint(dimension regclass, flow text) RETURNS bigint
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT value FROM scd_internal.checkpoints(dimension, flow) WHERE file IS NULL
$$;
COMMENT ON FUNCTION scd_internal.checkpoint IS 'the number of the last row that a flow loaded into a dimension';

CREATE FUNCTION scd_internal.drop_checkpoint(dimension regclass, flow text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_drop_checkpoint';
COMMENT ON FUNCTION scd_internal.drop_checkpoint IS 'removes a flow''s checkpoint from a dimension';
