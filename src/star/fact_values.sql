-- How a source's values become those of a fact table.

CREATE FUNCTION scd_internal.fact_value_sql(fact regclass, column_name text, value_sql text, source_type regtype,
                                            source_format text, trim_text boolean)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given scd_internal.value_type := scd_internal.value_type_of(source_type);
    wanted scd_internal.value_type := scd_internal.value_type_in(fact, column_name);
    is_key boolean := EXISTS (SELECT FROM scd_internal.links l
                              WHERE l.fact = fact_value_sql.fact AND column_name = ANY (l.business_key));
    zone text;
    call constant text := 'scd_internal.converted(%s, NULL::%s, %L, %L, %L, %L, %L, %L)';
BEGIN
    IF source_format IS NULL AND (CASE WHEN given.category = 'S' THEN wanted.category = 'S' AND trim_text IS NOT TRUE
            ELSE scd_internal.compare_alike(given.base, wanted.base) AND NOT (is_key AND wanted.modified_sql <> wanted.name_sql) END) THEN
        RETURN value_sql;
    END IF;
    -- A time column takes the zone of its own link; any other, that of the first link.
    SELECT d.time_zone INTO zone FROM scd_internal.links l JOIN scd_internal.dimensions d USING (dimension)
    WHERE l.fact = fact_value_sql.fact
    ORDER BY l.at IS DISTINCT FROM column_name, d.scd_type DESC, l.key_column LIMIT 1;

    -- A conversion that cannot work must fail the load, and not each row.
    EXECUTE format('SELECT ' || call, 'NULL::' || given.name_sql, wanted.name_sql, fact::oid, column_name, zone,
                   source_format, trim_text, is_key);
    RETURN format(call, value_sql, wanted.name_sql, fact::oid, column_name, zone, source_format, trim_text, is_key);
END
$$;
COMMENT ON FUNCTION scd_internal.fact_value_sql IS
    'SQL that takes a source value to where INSERT''s assignment cast can finish the job';
