-- Keeping Citus from putting another table in the place of one that scd knows.

-- It turns a local table into a shard by renaming it and its triggers, and then creates the triggers on the stand-in.
CREATE FUNCTION scd_internal.refuse_citus_takeover() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET citus.show_shards_for_app_name_prefixes = '*' SET citus.override_table_visibility = off AS $$
DECLARE
    taken text;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL OR EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE in_extension) THEN
        RETURN;
    END IF;
    SELECT regexp_replace(relname, '_[0-9]+$', '') INTO taken
    FROM (SELECT unnest(scd_internal.side_tables(d) || dimension || live_table || partitions || live_partitions) FROM scd_internal.dimensions d
          UNION SELECT fact FROM scd_internal.links) known(relation) JOIN pg_class ON oid = relation
    WHERE relname ~ '_[0-9]+$' AND (relation_is_a_known_shard(relation) OR EXISTS (
        SELECT FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
        WHERE tgrelid = relation AND pronamespace = 'scd_internal'::regnamespace AND substring(tgname FROM '_[0-9]+$') = substring(relname FROM '_[0-9]+$')));
    IF FOUND THEN
        RAISE EXCEPTION 'Citus would take over table "%", which scd keeps', taken USING ERRCODE = 'feature_not_supported',
            DETAIL = 'It does so to each local table that foreign keys connect to a reference table.',
            HINT = 'Call scd_distribute first, or SET citus.enable_local_reference_table_foreign_keys = off.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.refuse_citus_takeover IS 'fails a command by which Citus would manage a local dimension, tracked table or linked table';

-- Citus converts a table by copying it to NAME_HASH, and dropping it.
CREATE FUNCTION scd_internal.drop_abandoned_shard_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped record;
BEGIN
    FOR dropped IN
        SELECT objid, schema_name, object_name, dimension, scd_internal.verified_shard_tables(d) AS tables
        FROM pg_event_trigger_dropped_objects() JOIN scd_internal.dimensions d ON objid = ANY (dimension || shard_tables)
        WHERE object_type = 'table' AND shard_tables IS NOT NULL
    LOOP
        IF EXISTS (SELECT FROM pg_class c WHERE relnamespace = to_regnamespace(quote_ident(dropped.schema_name)) AND relkind = 'r' AND age(c.xmin) <= 0
                   AND relname ~ '_[0-9]+$' AND starts_with(dropped.object_name, regexp_replace(relname, '(_[0-9a-f]{8})?_[0-9]+$', ''))
                   AND NOT relation_is_a_known_shard(c.oid)) THEN
            RAISE EXCEPTION 'cannot convert table "%", which scd keeps', dropped.object_name USING ERRCODE = 'feature_not_supported',
                HINT = 'For more shards, split those of the dimension. Otherwise call scd_unregister first.';
        END IF;
        PERFORM scd_internal.drop_side_tables(dropped.tables) WHERE dropped.objid = dropped.dimension;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.drop_abandoned_shard_tables IS 'drops the shards'' side tables with their dimension, and keeps Citus from replacing either';
