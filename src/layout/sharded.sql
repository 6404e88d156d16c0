-- Dimensions whose rows lie on other servers: those that Citus holds, and the coordinators that 1.1 left.

CREATE FUNCTION scd_internal.has_foreign_partitions(relation regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM scd_internal.partition_tree(relation) JOIN pg_foreign_table ON ftrelid = member)
$$;
COMMENT ON FUNCTION scd_internal.has_foreign_partitions IS 'whether a table has a foreign partition, as a coordinator of 1.1 does';

CREATE FUNCTION scd_internal.is_sharded(relation regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM scd_internal.dimensions WHERE dimension = relation AND shard_tables IS NOT NULL)
           OR scd_internal.has_foreign_partitions(relation)
$$;
COMMENT ON FUNCTION scd_internal.is_sharded IS 'whether the rows of a dimension lie on other servers';

CREATE FUNCTION scd_internal.refuse_sharded(dimension regclass, operation text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_refuse_sharded';
COMMENT ON FUNCTION scd_internal.refuse_sharded IS 'raises 0A000 for what a coordinator cannot do';

CREATE FUNCTION scd_internal.require_unsharded(dimension regclass, operation text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.refuse_sharded(dimension, operation) WHERE scd_internal.is_sharded(dimension)
$$;
COMMENT ON FUNCTION scd_internal.require_unsharded IS 'raises 0A000 if the rows of a dimension lie on other servers';

CREATE FUNCTION scd_internal.require_not_citus(relation regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_refuse_citus';
COMMENT ON FUNCTION scd_internal.require_not_citus IS 'raises 0A000 for a table that Citus manages';

CREATE FUNCTION scd_internal.served(shard regclass) RETURNS scd_internal.dimensions
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'scd_served_entry';
COMMENT ON FUNCTION scd_internal.served IS 'the catalog row that the running request has brought for a shard, or NULL';

CREATE FUNCTION scd_internal.citus_table(relation regclass, OUT column_name text, OUT colocation integer, OUT bounds integer[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        SELECT column_to_column_name(logicalrelid, partkey), colocationid,
               ARRAY(SELECT coalesce(shardminvalue, '-2147483648')::integer FROM pg_dist_shard WHERE logicalrelid = relation AND partmethod IN ('h', 'n') ORDER BY 1)
        INTO column_name, colocation, bounds FROM pg_dist_partition WHERE logicalrelid = relation;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.citus_table IS 'the distribution column of a table, its co-location group, and the lowest hash of each shard; NULL unless Citus manages it';
