-- Giving new shards their audit and their state: at the start, after a split, and after a restored dump.
--
-- What the former shards held is first gathered in the coordinator's side tables, as if one server had written it.
-- From there, the lines of versions, marks and members go to the shard of their key. Every new shard gets the log,
-- the state and its lines, and the moves between keys. The coordinator keeps the log, the checkpoints and the moves.
-- Chunks that only pass through it are numbered from a billion on.

CREATE FUNCTION scd_internal.mark_stays(dimension regclass) RETURNS TABLE (locator text, is_packed boolean, began bigint, ended bigint)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_mark_stays';
COMMENT ON FUNCTION scd_internal.mark_stays IS 'each mark that the audit knows of, with the revisions that brought and took it; none unless some are packed';

CREATE FUNCTION scd_internal.routed_changes(dimension regclass, spare integer, without_moves bigint)
RETURNS TABLE (place integer, revision bigint, chunk integer, relation "char", columns integer, lines text)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_routed_changes';
COMMENT ON FUNCTION scd_internal.routed_changes IS 'the chunks of versions, marks and members, regrouped by shard';

-- A mark in a row hides the same mark in a pack.
CREATE FUNCTION scd_internal.unpack_changes(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format($sql$
        WITH shown AS (SELECT locator, unnest(range_agg(stay) FILTER (WHERE is_packed) - coalesce(range_agg(stay) FILTER (WHERE NOT is_packed), '{}')) AS stay
                       FROM scd_internal.mark_stays($1), int8range(began, ended) stay GROUP BY locator),
             line AS (SELECT revision, line, row_number() OVER (PARTITION BY revision)::integer / 1000 AS part
                      FROM shown, LATERAL (VALUES (lower(stay), 'I' || locator), (upper(stay), 'D' || locator || $2)) event(revision, line) WHERE revision IS NOT NULL)
        INSERT INTO %s SELECT revision, 1e9 + part, 'm', $3, string_agg(line || $4, '') FROM line GROUP BY revision, part$sql$, d.changes_table)
        USING d.dimension, E'\t\\N\t\\N', cardinality(d.business_key) + 3, E'\n';
END
$$;
COMMENT ON FUNCTION scd_internal.unpack_changes IS 'tells the changes of packs, which mix keys, as changes of marks';

-- Shards have the same state, and so the same chunks for it.
CREATE FUNCTION scd_internal.gather_shards(d scd_internal.dimensions, test text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    damaged bigint;
BEGIN
    EXECUTE format($sql$SELECT max(revision) FROM (
                            SELECT revision FROM (SELECT revision, anchor, (details ->> 'chunks')::integer FROM %s UNION ALL SELECT revision, anchor, -1 FROM %s) counted(revision, anchor, n)
                            WHERE %s AND revision > $1 GROUP BY revision, anchor HAVING sum(n) <> 0) uneven$sql$, d.shard_tables[4], d.shard_tables[5], test)
        INTO damaged USING d.audit_from;
    PERFORM scd_internal.fail('22000', format('the stored changes of revision %s of dimension %s are incomplete', damaged, d.dimension),
                              hint => 'Bring the side tables back from a backup, or drop the audit so far with scd_prune.') WHERE damaged IS NOT NULL;
    EXECUTE format($sql$INSERT INTO %1$s SELECT revision, 1e9 + row_number() OVER (PARTITION BY revision ORDER BY chunk), relation, columns, lines FROM (
                            SELECT revision, chunk, relation, columns, lines FROM %2$s WHERE %3$s AND relation IN ('d', 'm', 'k')
                            UNION ALL SELECT DISTINCT revision, 0, relation, columns, lines FROM %2$s WHERE %3$s AND relation = 's') chunks$sql$,
                   d.changes_table, d.shard_tables[5], test);
    EXECUTE format('INSERT INTO %s SELECT DISTINCT name, at, value, packed, scope FROM %s WHERE %s ON CONFLICT DO NOTHING', d.state_table, d.shard_tables[3], test);
    EXECUTE format('DELETE FROM %2$s WHERE %1$s; DELETE FROM %3$s WHERE %1$s; DELETE FROM %4$s WHERE %1$s; DELETE FROM %5$s WHERE %1$s',
                   VARIADIC test || (d.shard_tables[1:1] || d.shard_tables[3:5])::text[]);
END
$$;
COMMENT ON FUNCTION scd_internal.gather_shards IS 'moves the changes and the state of the anchors that pass a test to the coordinator, and drops those anchors';

-- Nothing but the moves is read behind the horizon.
CREATE FUNCTION scd_internal.fill_new_shards(relation regclass, bounds integer[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions;
    anchors text[];
    anchor_type text;
    targets text;
    bytes CONSTANT text := $sql$SELECT coalesce(sum(octet_length(lines)), 0) FROM %s WHERE relation IN ('d', 'm', 'k') AND revision > $1$sql$;
    lost bigint;
BEGIN
    UPDATE scd_internal.dimensions SET shard_bounds = bounds WHERE dimension = relation RETURNING * INTO d;
    SELECT * INTO anchors, anchor_type FROM scd_internal.add_anchors(d);
    targets := format('unnest(%L::%s[]) anchor', array_remove(anchors, NULL), anchor_type);
    EXECUTE format($sql$INSERT INTO %1$s SELECT * FROM %2$s, %3$s WHERE NOT starts_with(name, 'checkpoint:');
                        DELETE FROM %2$s WHERE NOT starts_with(name, 'checkpoint:') AND name <> 'marks_before'$sql$, d.shard_tables[3], d.state_table, targets);
    EXECUTE format($sql$INSERT INTO %s SELECT revision, chunk, relation, columns, lines, $2[place + 1]::%s FROM scd_internal.routed_changes(
                            $1, $3, (SELECT coalesce(max(revision), 0) FROM %s WHERE NOT details ? 'chunks'))$sql$, d.shard_tables[5], anchor_type, d.log_table)
        USING relation, anchors, array_position(anchors, (array_remove(anchors, NULL))[1]) - 1;
    EXECUTE format($sql$INSERT INTO %s SELECT revision, chunk, relation, columns, shared, anchor
                        FROM %s, regexp_replace(lines, CASE relation WHEN 's' THEN $2 ELSE '^' END, '', 'gn') shared, %s
                        WHERE (relation IN ('w', 'e', 'u', 'x') OR relation = 's' AND revision > $1) AND shared <> ''$sql$, d.shard_tables[5], d.changes_table, targets)
        USING d.audit_from, E'^.\t(checkpoint:|packed).*\n';
    EXECUTE format($sql$INSERT INTO %1$s SELECT revision, changed_at, username, operation, 0, 0, 0, 0, jsonb_build_object('chunks', 0, 'arguments',
                            CASE WHEN operation IN ('ALTER', 'REGISTER', 'RESTORE') THEN details -> 'arguments' ELSE '{}' END), anchor FROM %2$s, %3$s WHERE revision > 0;
                        UPDATE %1$s log SET updated = changes, details = jsonb_set(details, '{chunks}', chunks)
                        FROM (SELECT revision, anchor, count(*)::text::jsonb AS chunks, sum(CASE relation WHEN 'd' THEN regexp_count(lines, '^[^A]', 1, 'n') ELSE 0 END) AS changes
                              FROM %4$s WHERE anchor = ANY (%5$L) GROUP BY revision, anchor) counted
                        WHERE (log.revision, log.anchor) = (counted.revision, counted.anchor)$sql$,
                   d.shard_tables[4], d.log_table, targets, d.shard_tables[5], array_remove(anchors, NULL));
    EXECUTE format('SELECT (%s) - (%s AND anchor = ANY (%L))', format(bytes, d.changes_table), format(bytes, d.shard_tables[5]), array_remove(anchors, NULL))
        INTO lost USING d.audit_from;
    PERFORM scd_internal.fail('XX000', format('%s bytes of the audit of %s did not reach its shards', lost, relation)) WHERE lost <> 0;
    EXECUTE format($sql$DELETE FROM %1$s WHERE chunk >= 1e9 OR relation IN ('d', 'm', 'k');
                        UPDATE %1$s SET lines = regexp_replace(lines, $1, '', 'gn') WHERE relation = 's' AND regexp_like(lines, $1, 'n');
                        DELETE FROM %1$s WHERE relation = 's' AND lines = '';
                        UPDATE %2$s log SET details = jsonb_set(details, '{chunks}', (SELECT to_jsonb(count(*)) FROM %1$s WHERE revision = log.revision))
                        WHERE (details ->> 'chunks')::integer > 0$sql$, d.changes_table, d.log_table) USING E'^.\t(?!checkpoint:|marks_before\t).*\n';
    -- Citus may have split another shard meanwhile.
    PERFORM scd_internal.require_same_shards(d, cardinality(anchors));
END
$$;
COMMENT ON FUNCTION scd_internal.fill_new_shards IS 'moves the audit and the state from the coordinator to the shards that have no anchor yet';

CREATE FUNCTION scd_internal.follow_splits(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.distributed(relation);
    bounds integer[] := (scd_internal.citus_table(relation)).bounds;
    split text;
BEGIN
    IF bounds <> d.shard_bounds THEN
        EXECUTE format('SELECT array_agg(anchor) FROM (SELECT anchor FROM %s WHERE n = 0 OFFSET 0) calls, worker_hash(anchor) hash, '
                       'width_bucket(hash, $1) was, width_bucket(hash, $2) now WHERE $1[was:was + 1] <> $2[now:now + 1]', d.shard_tables[1])
            INTO split USING d.shard_bounds, bounds;
        PERFORM scd_internal.gather_shards(d, format('anchor = ANY (%L)', split));
        PERFORM scd_internal.fill_new_shards(relation, bounds);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_splits IS 'shares out what each shard held that Citus has split, since all of it stayed with the anchor';
