-- A shard's part of a load; see sharded.c.

CREATE FUNCTION scd_internal.take_message(calls regclass) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    taken text;
BEGIN
    EXECUTE format('DELETE FROM %1$s WHERE n = (SELECT min(n) FROM %1$s WHERE n > 0) RETURNING message', calls) INTO taken;
    RETURN taken;
END
$$;
COMMENT ON FUNCTION scd_internal.take_message IS 'the next entries that the coordinator has sent to a shard, or NULL';

CREATE FUNCTION scd_internal.part_options(options jsonb, part jsonb, input regclass, is_source boolean) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT options - '{source,query,file,checkpoint,checkpoint_column}'::text[]
           || jsonb_build_object('source', CASE WHEN is_source THEN input END, 'part', part || jsonb_build_object('calls', input::oid::bigint))
$$;
COMMENT ON FUNCTION scd_internal.part_options IS 'the options of a load, for a shard that reads its source or its table of calls';

-- Not pinned, because the user's conditions run in it.
CREATE FUNCTION scd_internal.load_part(shard regclass, options jsonb, part jsonb, input regclass, is_source boolean) RETURNS SETOF jsonb
LANGUAGE sql AS $$
    SELECT pg_catalog.to_jsonb(result) FROM scd_internal.load(shard, scd_internal.part_options(options, part, input, is_source)) result
$$;
COMMENT ON FUNCTION scd_internal.load_part IS 'loads the part of a source that belongs to a shard, and gives the counts';
