-- Which DDL concerns scd. These run in every command on a permanent table, so each is one query whose plan is kept.
--
-- Their bodies are bound when they are made, and need no search_path, which would keep them from being inlined.

CREATE FUNCTION scd_internal.ties(relation oid) RETURNS SETOF boolean
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT true FROM scd_internal.dimensions WHERE dimension::oid = relation OR live_table::oid = relation
    UNION ALL
    SELECT true FROM scd_internal.unregistered WHERE dimension::oid = relation
    UNION ALL
    SELECT true FROM scd_internal.links WHERE fact::oid = relation
    UNION ALL
    SELECT true FROM scd_internal.fact_rejects WHERE fact::oid = relation
    UNION ALL
    -- Side tables and catalogs; what refers to those, or to dimensions; partitions; and plain inheritance.
    SELECT true FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_proc p ON p.oid = tgfoid
    WHERE pronamespace = 'scd_internal'::pg_catalog.regnamespace::oid
      AND tgrelid = ANY (ARRAY(SELECT relation UNION ALL SELECT pg_catalog.pg_partition_root(relation)::oid
                               UNION ALL SELECT confrelid FROM pg_catalog.pg_constraint WHERE conrelid = relation
                               UNION ALL SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = relation))
    UNION ALL
    SELECT true FROM pg_catalog.pg_class c
    WHERE c.oid = relation AND (relhassubclass AND relkind <> 'p'
                                OR relnamespace IN (SELECT pg_catalog.to_regnamespace(pg_catalog.quote_ident(live)) FROM scd_internal.schemas) OR EXISTS (
        -- A dimension may store its row type.
        SELECT FROM pg_catalog.pg_type t JOIN pg_catalog.pg_depend ON refobjid IN (t.oid, typarray)
        WHERE t.oid = reltype AND refclassid = 'pg_catalog.pg_type'::pg_catalog.regclass::oid AND deptype = 'n'));
END;
COMMENT ON FUNCTION scd_internal.ties IS 'has a row if DDL on a relation may concern scd';

CREATE FUNCTION scd_internal.dropped_ties() RETURNS SETOF boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    dropped regclass[] := ARRAY(SELECT objid FROM pg_event_trigger_dropped_objects() WHERE classid = 'pg_class'::regclass);
BEGIN
    RETURN QUERY SELECT true FROM pg_event_trigger_dropped_objects() WHERE object_type = 'schema' AND NOT is_temporary;
    RETURN QUERY SELECT true
    WHERE EXISTS (SELECT FROM scd_internal.dimensions d
                  WHERE scd_internal.side_tables(d) || shard_tables || dimension || live_table || partitions || live_partitions && dropped)
       OR EXISTS (SELECT FROM scd_internal.unregistered
                  WHERE ARRAY[dimension, marks_table, state_table, log_table, changes_table, rejects_table, members_table] && dropped)
       OR EXISTS (SELECT FROM scd_internal.links WHERE fact = ANY (dropped))
       OR EXISTS (SELECT FROM scd_internal.fact_sources WHERE fact = ANY (dropped))
       OR EXISTS (SELECT FROM scd_internal.fact_rejects WHERE fact = ANY (dropped) OR rejects_table = ANY (dropped))
       OR EXISTS (SELECT FROM scd_internal.flows WHERE target = ANY (dropped) OR cardinality(source_names) > 1 AND dropped <> '{}')
       OR EXISTS (SELECT FROM pg_event_trigger_dropped_objects(),
                              scd_internal.ties(CASE WHEN objsubid > 0 THEN objid
                                                     ELSE (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                                                           WHERE (nspname, relname) = (address_names[1]::name, address_names[2]::name)) END)
                  WHERE objsubid > 0 OR object_type IN ('trigger', 'policy', 'table constraint'));
END
$$;
COMMENT ON FUNCTION scd_internal.dropped_ties IS 'has a row if what the current command dropped may concern scd';
