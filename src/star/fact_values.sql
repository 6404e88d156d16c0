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

CREATE FUNCTION scd_internal.refuse_padded(dimension regclass, key text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'the key % is new to %, and is empty or has white space around it', key, dimension
        USING ERRCODE = 'invalid_text_representation',
              HINT = 'Give trim_text => true to cut white space off, or false to store the key as it is.';
END
$$;
COMMENT ON FUNCTION scd_internal.refuse_padded IS 'raises 22P02 for the key of a fact';

-- An empty key often means "none", and does harm only if it would become a member.
CREATE FUNCTION scd_internal.unpadded_sql(link scd_internal.links, keys text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('CASE WHEN (%s%s) '
                  || CASE WHEN (scd_internal.citus_table(link.fact)).bounds IS NULL THEN 'AND NOT EXISTS (SELECT FROM %s known WHERE %s)' ELSE '' END ||
                  ' THEN scd_internal.refuse_padded(%3$L, ROW(%5$s)::pg_catalog.text) ELSE true END',
                  string_agg(format('scd_internal.is_padded(%s::pg_catalog.text)', value_sql), ' OR '),
                  CASE WHEN link.missing = 'infer' AND count(*) = cardinality(keys)
                       THEN ' OR ' || string_agg(format('pg_catalog.octet_length(%s::pg_catalog.text) OPERATOR(pg_catalog.=) 0', value_sql), ' AND ') END,
                  link.dimension, scd_internal.same_key_sql(link, scd_internal.linked_dimension(link), 'known', keys),
                  array_to_string(keys, ', '))
    FROM unnest(link.business_key, keys) k(name, value_sql)
    WHERE (scd_internal.value_type_in(link.fact, name)).category = 'S' HAVING count(*) > 0
$$;
COMMENT ON FUNCTION scd_internal.unpadded_sql IS 'SQL that refuses a padded key which the dimension lacks; NULL if the link has no text';
