-- The audit trail.

CREATE FUNCTION scd_internal.details(arguments jsonb) RETURNS jsonb
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_details';
COMMENT ON FUNCTION scd_internal.details IS 'the details of a log row: these arguments, and facts about the session';

-- The readers are volatile because each takes a new snapshot.

CREATE FUNCTION scd_log(dimension regclass)
RETURNS TABLE (revision bigint, changed_at timestamptz, username name, operation text,
               inserted bigint, closed bigint, updated bigint, deleted bigint, details jsonb)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_log';
COMMENT ON FUNCTION scd_log IS 'who changed a dimension, when and how: one row for each revision';

CREATE FUNCTION scd_internal.rejects(dimension regclass) RETURNS TABLE (revision bigint, reason text, data jsonb)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_rejects';
COMMENT ON FUNCTION scd_internal.rejects IS 'the source rows that loads of a dimension set aside, and why';

CREATE FUNCTION scd_revision(dimension regclass, at scd_time = NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_revision';
COMMENT ON FUNCTION scd_revision IS 'the newest revision, now or at a time; waits for writers, so that no lower one appears later';

CREATE FUNCTION scd_internal.revision(dimension regclass, at scd_time = NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_revision';
COMMENT ON FUNCTION scd_internal.revision IS 'scd_revision under a name that never changes';

CREATE FUNCTION scd_changes(dimension regclass, from_revision bigint, to_revision bigint = NULL)
RETURNS TABLE (revision bigint, changed_at timestamptz, username name, change_type text, data jsonb)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_changes';
COMMENT ON FUNCTION scd_changes IS 'each row before and after the revisions in a range, both ends included';

CREATE FUNCTION scd_at_revision(dimension anyelement, revision bigint) RETURNS SETOF anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_at_revision';
COMMENT ON FUNCTION scd_at_revision IS 'the rows that the table held after a revision, as in scd_at_revision(NULL::dim_customer, 7)';

CREATE FUNCTION scd_internal.changed_keys(dimension anyelement, after_revision bigint) RETURNS SETOF anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_changed_keys';
COMMENT ON FUNCTION scd_internal.changed_keys IS 'the keys of the rows that later revisions changed, with repeats; other columns are null';

CREATE FUNCTION scd_internal.fields_sql(columns text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format($sql$E'\t' || replace(replace(replace(concat(%I) COLLATE "C", E'\\', E'\\\\'), E'\t', E'\\t'), E'\n', E'\\n')$sql$, name), ' || ' ORDER BY n)
    FROM unnest(columns) WITH ORDINALITY c(name, n)
$$;
COMMENT ON FUNCTION scd_internal.fields_sql IS 'SQL for these columns as the fields of a stored line, unless they are null';
