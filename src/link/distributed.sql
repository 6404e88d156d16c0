-- Links from distributed facts. Citus runs the same SQL on the workers, where each fact has its versions beside it.

-- Citus cannot change roles within a transaction, so the facts are restated with the rights of the dimension's owner.
CREATE FUNCTION scd_internal.require_placed_alike(link scd_internal.links, d scd_internal.dimensions) RETURNS void
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('0A000', format('%s cannot be linked to %s', link.fact, link.dimension), obstacle, mend)
    FROM scd_internal.citus_table(link.fact) fact, scd_internal.citus_table(link.dimension) dimension, LATERAL (VALUES
        (d.shard_tables IS NULL, 'Citus manages the facts, but not the dimension.', 'Unlink them, call scd_distribute, and link them again.'),
        (fact.column_name IS NULL, 'The dimension is distributed, but the facts are not.', 'Call create_distributed_table.'),
        (dimension.column_name IS NOT NULL AND NOT scd_internal.is_colocated(link.dimension, link.fact, link.business_key[array_position(d.business_key, dimension.column_name)]),
         'They are not co-located by the same column of the business key.', 'Distribute the facts so, or make the dimension a reference table.'),
        (dimension.column_name IS NOT NULL AND link.copy IS NOT NULL, 'Only a link to a reference table can copy columns.', 'Join the two instead.'),
        ((SELECT count(DISTINCT relowner) > 1 FROM pg_class WHERE oid IN (link.fact, link.dimension)), 'They have different owners.', 'Give both one owner.')
    ) rule(is_broken, obstacle, mend)
    WHERE is_broken AND (fact.bounds IS NOT NULL OR dimension.bounds IS NOT NULL)
$$;
COMMENT ON FUNCTION scd_internal.require_placed_alike IS 'refuses a link between tables of Citus unless each worker can follow it alone';

CREATE FUNCTION scd_internal.revised_keys_test(link scd_internal.links, revision bigint) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.linked_dimension(link);
    key_type regtype := (scd_internal.value_type_in(link.dimension, d.business_key[1])).base;
    keys text;
BEGIN
    -- Any fact may copy from the member that stands in for missing versions.
    IF revision = 0 OR NOT scd_internal.can_seek_facts(link, d) OR link.copy IS NOT NULL AND link.missing_key IS NOT NULL
       OR (SELECT typnamespace FROM pg_type WHERE oid = key_type) <> 'pg_catalog'::regnamespace THEN
        RETURN 'true';
    END IF;
    EXECUTE format('SELECT array_agg(DISTINCT %I) FROM scd_internal.changed_keys(NULL::%s, $1)', d.business_key[1], link.dimension) INTO keys USING revision - 1;
    RETURN format('f.%I OPERATOR(pg_catalog.=) ANY (%L::%s[])', link.business_key[1], keys, format_type(key_type, -1));
END
$$;
COMMENT ON FUNCTION scd_internal.revised_keys_test IS 'SQL that holds for the facts f of all keys that a revision changed; with 0, for all facts';

CREATE FUNCTION scd_internal.restate_distributed(link scd_internal.links, test text = 'true') RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    c record := scd_internal.correction_sql(link, 'd', true, scd_internal.fact_keys_sql(link));
    restated bigint;
BEGIN
    PERFORM scd_internal.require_all_rows(link.fact);
    EXECUTE format('UPDATE %s f SET %I = %s WHERE %s AND %s', link.fact, link.key_column, c.value_sql, test, c.wrong_sql);
    GET DIAGNOSTICS restated = ROW_COUNT;
    -- Citus cannot nest one look-up in another.
    IF restated > 0 AND link.copy IS NOT NULL THEN
        EXECUTE format('UPDATE %s f SET %s WHERE %s AND %s', link.fact, scd_internal.assignments_sql(link, format('f.%I', link.key_column)), test, c.wrong_sql);
    END IF;
    RETURN restated;
END
$$;
COMMENT ON FUNCTION scd_internal.restate_distributed IS 'restates one link of a distributed table for the facts that pass a test, and counts them';
