-- The partitions of a dimension. Unlike pg_partition_tree, these functions lock no table.

CREATE FUNCTION scd_internal.partition_tree(relation regclass) RETURNS TABLE (member regclass, is_leaf boolean)
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE tree(oid) AS (
        SELECT relation::oid
        UNION ALL
        SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = tree.oid)) FROM tree)
    SELECT oid::regclass, (SELECT relkind <> 'p' FROM pg_class WHERE oid = tree.oid) FROM tree;
END
$$;
COMMENT ON FUNCTION scd_internal.partition_tree IS 'a table and its partitions at every level';

CREATE FUNCTION scd_internal.leaf_partitions(relation regclass) RETURNS regclass[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT member FROM scd_internal.partition_tree(relation) WHERE is_leaf AND member <> relation ORDER BY member)
$$;
COMMENT ON FUNCTION scd_internal.leaf_partitions IS 'the partitions of a table that hold rows';

CREATE FUNCTION scd_internal.members(relation regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    SELECT relation UNION SELECT pg_partition_ancestors(leaf) FROM unnest(scd_internal.leaf_partitions(relation)) leaf
    EXCEPT SELECT ftrelid FROM pg_foreign_table
$$;
COMMENT ON FUNCTION scd_internal.members IS 'a table and those of its local partitions, at any level, through which rows can be written';

CREATE FUNCTION scd_internal.is_unlogged(relation regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(bool_and(relpersistence = 'u'), false)
    FROM scd_internal.members(relation) member JOIN pg_class ON oid = member WHERE relkind = 'r'
$$;
COMMENT ON FUNCTION scd_internal.is_unlogged IS 'whether a crash empties the whole table, and so must empty its side tables';

-- PostgreSQL 15 lets a partition generate a column that its parent does not.
CREATE FUNCTION scd_internal.require_same_generation(relation regclass) RETURNS void
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('42P16', format('partition %s generates column "%s", but %s does not', member, part.attname, relation),
                             'Each load would see a change in that column.',
                             format('Run ALTER TABLE %s ALTER %I DROP EXPRESSION while it is not attached.', member, part.attname))
    FROM scd_internal.partition_tree(relation) JOIN pg_attribute part ON part.attrelid = member
    JOIN pg_attribute whole ON (whole.attrelid, whole.attname) = (relation, part.attname)
    WHERE part.attgenerated <> '' AND whole.attgenerated = '' AND NOT part.attisdropped
$$;
COMMENT ON FUNCTION scd_internal.require_same_generation IS 'refuses a partition with a generated column of its own';

CREATE FUNCTION scd_internal.pending_detaches(relation regclass) RETURNS TABLE (message text, hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('Partition %s is half detached, and queries no longer see its rows.', member),
           format('Run ALTER TABLE %s DETACH PARTITION %s FINALIZE.', inhparent::regclass, member)
    FROM scd_internal.partition_tree(relation) JOIN pg_inherits ON inhrelid = member WHERE inhdetachpending
$$;
COMMENT ON FUNCTION scd_internal.pending_detaches IS 'the partitions whose DETACH CONCURRENTLY has not finished';
