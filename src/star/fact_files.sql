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

CREATE FUNCTION scd_internal.append_file(fact regclass, content bytea, options jsonb, source text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    opened record := scd_internal.open_fact_file(fact, content, options);
    written bigint;
BEGIN
    IF opened.query IS NOT NULL THEN
        written := scd_internal.append_facts(fact, opened.query, options => pg_catalog.jsonb_concat(options, '{"is_file": true}'), source => source);
    END IF;
    PERFORM scd_internal.close_file(opened.handle);
    RETURN written;
END
$$;
COMMENT ON FUNCTION scd_internal.append_file IS 'append_facts for this content, or else for the file in the options; NULL for JSON without rows';
