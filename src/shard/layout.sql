-- Giving each shard its anchor and its share of the state, at the start and after a split.

-- A tenant that has a shard to itself leaves no choice but its own key.
CREATE FUNCTION scd_internal.add_anchors(d scd_internal.dimensions, column_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor record;
    anchors text[] := '{0}';
    query CONSTANT text := 'SELECT array_agg(a::text) FROM (SELECT DISTINCT ON (place) a FROM (%s) tried(a, n), width_bucket(worker_hash(a), $1) place ORDER BY place, n) chosen';
    candidates text;
BEGIN
    SELECT format_type(type, typmod) AS type, scd_internal.type_under_domains(type) AS base INTO anchor
    FROM scd_internal.columns(d.shard_tables[1]) WHERE name = 'anchor';
    candidates := format('SELECT (%s)::text::%s, n FROM generate_series(1, 20000) n',
        CASE WHEN anchor.base = 'uuid'::regtype THEN 'md5(n::text)'
             WHEN anchor.base = ANY ('{date,timestamp,timestamptz}'::regtype[]) THEN 'date ''1900-01-01'' + n' ELSE 'n' END, anchor.type);
    IF column_name IS NOT NULL THEN
        EXECUTE format(query, candidates) INTO anchors USING d.shard_bounds;
    END IF;
    IF cardinality(anchors) < cardinality(d.shard_bounds) THEN
        EXECUTE format(query, format('%s UNION ALL SELECT DISTINCT %I, 20001 FROM %s', candidates, column_name, d.dimension)) INTO anchors USING d.shard_bounds;
    END IF;
    PERFORM scd_internal.fail('0A000', format('a shard of %s is too narrow, and holds none of its keys', d.dimension),
                              hint => 'Load a tenant into the dimension before you isolate it.')
    WHERE cardinality(anchors) < cardinality(d.shard_bounds);
    EXECUTE format('INSERT INTO %s (n, anchor) SELECT 0, unnest($1)::%s', d.shard_tables[1], anchor.type) USING anchors;
    EXECUTE format($sql$INSERT INTO %s SELECT state.*, a::%s FROM %s state, unnest($1) a WHERE NOT starts_with(name, 'checkpoint:')$sql$,
                   d.shard_tables[3], anchor.type, d.state_table) USING anchors;
    EXECUTE format($sql$DELETE FROM %s WHERE NOT starts_with(name, 'checkpoint:') AND name <> 'marks_before'$sql$, d.state_table);
END
$$;
COMMENT ON FUNCTION scd_internal.add_anchors IS 'gives each shard an anchor, and moves the state but for the checkpoints from the coordinator to all of them';

-- A chunk of the trail has the lines of many keys, and stays in one part of a split shard. So the audit starts anew.
CREATE FUNCTION scd_internal.open_shards(relation regclass, to_write boolean = true, OUT calls text, OUT column_name text, OUT bounds integer[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.distributed(relation);
    reason text := CASE WHEN d.shard_bounds IS NULL THEN 'it was distributed' ELSE 'its shards were split' END;
BEGIN
    SELECT d.shard_tables[1], t.column_name, t.bounds INTO calls, column_name, bounds FROM scd_internal.citus_table(relation) t;
    IF bounds = d.shard_bounds OR NOT to_write THEN
        RETURN;
    END IF;
    d.shard_bounds := bounds;
    EXECUTE format('INSERT INTO %s SELECT DISTINCT name, at, value, packed, scope FROM %s ON CONFLICT DO NOTHING', d.state_table, d.shard_tables[3]);
    EXECUTE format('DELETE FROM %s; DELETE FROM %s; DELETE FROM %s; DELETE FROM %s', VARIADIC d.shard_tables[1:1] || d.shard_tables[3:5]);
    PERFORM scd_internal.add_anchors(d, column_name);
    UPDATE scd_internal.dimensions SET shard_bounds = bounds WHERE dimension = relation;
    UPDATE scd_internal.dimensions
    SET audit_from = nextval(pg_get_serial_sequence(log_table::text, 'revision')), audit_from_at = clock_timestamp(), audit_from_reason = reason
    WHERE dimension = relation AND audit_from IS NOT NULL AND pg_sequence_last_value(pg_get_serial_sequence(log_table::text, 'revision')) > 0;
    IF FOUND THEN
        RAISE WARNING 'the audit of % starts anew because %', relation, reason USING DETAIL = 'No earlier revision can be read or restored.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.open_shards IS 'how to reach the shards of a dimension, once each has its anchor';

-- An owner can edit their catalog row, and must not steer a superuser's DDL at another role's table.
CREATE FUNCTION scd_internal.verified_shard_tables(d scd_internal.dimensions) RETURNS regclass[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT side.oid::regclass FROM pg_class side JOIN pg_class log USING (relowner)
                 WHERE side.oid = ANY (d.shard_tables) AND log.oid = d.log_table AND log.oid = ANY (scd_internal.verified_side_tables(d)))
$$;
COMMENT ON FUNCTION scd_internal.verified_shard_tables IS 'those of the shards'' side tables that exist, and have the owner of the coordinator''s';
