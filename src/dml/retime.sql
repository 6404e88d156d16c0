-- The catalog's part in retime.c.

-- The versions that a transaction closed before it added a column lack that column, wherever their end moves.
CREATE FUNCTION scd_internal.retime_catalog(relation regclass, earliest timestamptz, goal timestamptz) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
    UPDATE scd_internal.dimensions SET live_since = live_since || moved
    FROM (SELECT jsonb_object_agg(key, goal) FROM scd_internal.dimensions, jsonb_each_text(live_since)
          WHERE dimension = relation AND value::timestamptz BETWEEN earliest AND goal) later(moved)
    WHERE dimension = relation AND moved IS NOT NULL;
    SELECT scd_internal.is_registered(relation);
$$;
COMMENT ON FUNCTION scd_internal.retime_catalog IS 'moves the entries of live_since along with their transaction, and says whether a table is still a dimension';
