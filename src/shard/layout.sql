-- Where the shards of a dimension lie, and the anchor of each.

CREATE FUNCTION scd_internal.shards(relation regclass, OUT calls text, OUT column_name text, OUT bounds integer[])
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT d.shard_tables[1], column_name, bounds FROM scd_internal.distributed(relation) d, scd_internal.citus_table(relation)
$$;
COMMENT ON FUNCTION scd_internal.shards IS 'how to reach the shards of a dimension';

-- A tenant that has a shard to itself leaves no choice but its own key, which any table of its group may hold.
CREATE FUNCTION scd_internal.add_anchors(d scd_internal.dimensions, OUT anchors text[], OUT anchor_type text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    base regtype;
    taken text[];
    candidates text;
BEGIN
    SELECT format_type(type, typmod), scd_internal.type_under_domains(type) INTO anchor_type, base FROM scd_internal.columns(d.shard_tables[1]) WHERE name = 'anchor';
    EXECUTE format('SELECT ARRAY(SELECT anchor FROM %s WHERE n = 0)', d.shard_tables[1]) INTO taken;
    anchors := taken;
    FOR candidates IN
        SELECT format('SELECT (%s)::text::%s, n FROM generate_series(1, 20000) n',
                      CASE WHEN base = 'uuid'::regtype THEN 'md5(n::text)'
                           WHEN base = ANY ('{date,timestamp,timestamptz}'::regtype[]) THEN 'date ''1900-01-01'' + n' ELSE 'n' END, anchor_type)
        UNION ALL
        (SELECT format('SELECT DISTINCT %I, 1 FROM %s WHERE %1$I IS NOT NULL', column_name, logicalrelid) FROM pg_dist_partition, scd_internal.citus_table(logicalrelid)
         WHERE colocation = (scd_internal.citus_table(d.dimension)).colocation AND column_name IS NOT NULL AND has_table_privilege(logicalrelid, 'SELECT') ORDER BY logicalrelid <> d.dimension)
    LOOP
        EXECUTE format('SELECT array_agg(a::text ORDER BY place) FROM (SELECT DISTINCT ON (place) a, place FROM (SELECT unnest($2)::%s, 0 UNION ALL %s) tried(a, n), '
                       'width_bucket(worker_hash(a), $1) place ORDER BY place, n) chosen', anchor_type, candidates) INTO anchors USING d.shard_bounds, anchors;
        EXIT WHEN cardinality(anchors) = cardinality(d.shard_bounds);
    END LOOP;
    PERFORM scd_internal.fail('0A000', format('a shard of %s is too narrow, and no table of its group has a row there', d.dimension),
                              hint => 'Insert a row of the isolated tenant into a table that is co-located with it.')
    WHERE cardinality(anchors) < cardinality(d.shard_bounds);
    anchors := ARRAY(SELECT CASE WHEN anchor <> ALL (taken) THEN anchor END FROM unnest(anchors) anchor);
    EXECUTE format('INSERT INTO %s (n, anchor) SELECT 0, unnest($1)::%s', d.shard_tables[1], anchor_type) USING array_remove(anchors, NULL);
END
$$;
COMMENT ON FUNCTION scd_internal.add_anchors IS 'gives each shard an anchor, and lists the new ones by place, with NULL for the others';

-- A wider shard has an anchor that was made up, and is a key only by chance.
CREATE FUNCTION scd_internal.require_no_anchor(relation regclass, key anyelement) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    shards record := scd_internal.shards(relation);
    place integer := width_bucket(worker_hash(key), shards.bounds);
    is_anchor boolean;
BEGIN
    IF coalesce(shards.bounds[place + 1], 2 ^ 31) - shards.bounds[place] < 2 ^ 22 THEN
        EXECUTE format('SELECT true FROM %s WHERE n = 0 AND anchor = $1', shards.calls) INTO is_anchor USING key;
    END IF;
    PERFORM scd_internal.fail('0A000', format('cannot forget a key that has a shard of dimension %s to itself', relation),
                              'The key is the only value that leads to that shard.',
                              'scd_redact erases its other columns. To erase the key, copy the other rows to a new dimension.') WHERE is_anchor;
END
$$;
COMMENT ON FUNCTION scd_internal.require_no_anchor IS 'raises 0A000 for a key by which the side tables reach its shard';

-- An owner can edit their catalog row, and must not steer a superuser's DDL at another role's table.
CREATE FUNCTION scd_internal.verified_shard_tables(d scd_internal.dimensions) RETURNS regclass[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT side.oid::regclass FROM pg_class side JOIN pg_class log USING (relowner)
                 WHERE side.oid = ANY (d.shard_tables) AND log.oid = d.log_table AND log.oid = ANY (scd_internal.verified_side_tables(d)))
$$;
COMMENT ON FUNCTION scd_internal.verified_shard_tables IS 'those of the shards'' side tables that exist, and have the owner of the coordinator''s';
