-- The marks that a finer grain would part from their versions.

CREATE FUNCTION scd_internal.last_detail_within_grain(d scd_internal.dimensions, OUT at timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT max(at) FROM %s WHERE detail IS NOT NULL AND at <> scd_internal.grain_start(at, $1, $2)',
                   coalesce(d.shard_tables[2], d.marks_table)) INTO at USING d.time_zone, d.grain;
END
$$;
COMMENT ON FUNCTION scd_internal.last_detail_within_grain IS 'the time of the last partial row or change event whose version starts earlier, because of the grain';
