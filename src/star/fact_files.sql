-- Facts from a file. Its query ends with each row's line and fault.

CREATE FUNCTION scd_internal.open_fact_file(fact regclass, content bytea, options jsonb, OUT handle bigint, OUT query text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM scd_internal.file_query(
        content, options ->> 'file', coalesce(options ->> 'file_format', 'csv'), coalesce(options ->> 'encoding', 'UTF8'), nullif(options -> 'rename', 'null'),
        ARRAY(SELECT DISTINCT unnest(business_key) FROM scd_internal.links l WHERE l.fact = open_fact_file.fact),
        CASE WHEN options ->> 'reject_when' IS NULL THEN ARRAY(SELECT name FROM scd_internal.columns(fact)) END,
        scd_internal.choice('on_error', coalesce(options ->> 'on_error', 'abort'), 'abort', 'reject') = 'reject')
$$;
COMMENT ON FUNCTION scd_internal.open_fact_file IS 'file_query for a file whose header names the business key of each link';

CREATE FUNCTION scd_internal.refuse_line(line bigint, fault text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'line % of the file: %', line, split_part(fault, E'\n', 1)
        USING ERRCODE = 'bad_copy_file_format', DETAIL = substr(fault, strpos(fault, E'\n') + 1);
END
$$;
COMMENT ON FUNCTION scd_internal.refuse_line IS 'raises 22P04 for a bad row of a file';
