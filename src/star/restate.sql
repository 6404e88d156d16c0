-- Re-pointing stored facts after their dimensions changed.

CREATE FUNCTION scd_internal.is_indexed_by(relation regclass, columns text[]) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am am ON am.oid = c.relam
        WHERE i.indrelid = relation AND i.indisvalid AND i.indpred IS NULL AND am.amname = 'btree'
          AND columns <@ ARRAY(SELECT a.attname::text COLLATE "default"
                               FROM generate_series(0, least(cardinality(columns), i.indnkeyatts) - 1) n
                                    JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = i.indkey[n]
                               WHERE a.attcollation = i.indcollation[n]))
$$;
COMMENT ON FUNCTION scd_internal.is_indexed_by IS 'whether a B-tree starts with these columns, in any order';

CREATE FUNCTION scd_internal.can_seek_facts(link scd_internal.links, d scd_internal.dimensions) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.is_indexed_by(link.fact, link.business_key)
           AND bool_and(scd_internal.compare_alike(ours.base, theirs.base)
                        AND ours.collation_sql IS NOT DISTINCT FROM theirs.collation_sql)
    FROM unnest(d.business_key, link.business_key) k(dimension_column, fact_column),
         scd_internal.value_type_in(link.dimension, k.dimension_column) theirs,
         scd_internal.value_type_in(link.fact, k.fact_column) ours
$$;
COMMENT ON FUNCTION scd_internal.can_seek_facts IS 'whether an index finds the facts of one business key';

CREATE FUNCTION scd_internal.fact_keys_sql(link scd_internal.links) RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT format('f.%I', c) FROM unnest(link.business_key) c)
$$;
COMMENT ON FUNCTION scd_internal.fact_keys_sql IS 'the business key columns of a link, in a table that is called f';

CREATE FUNCTION scd_internal.correction_sql(link scd_internal.links, alias text, few_facts boolean, keys text[],
                                            OUT join_sql text, OUT wrong_sql text, OUT value_sql text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.linked_dimension(link);
    stored text := format('f.%I', link.key_column);
    lookup record := scd_internal.lookup_sql(link, alias, keys, 'f.' || quote_ident(link.at), few_facts);
BEGIN
    join_sql := lookup.join_sql;
    -- IS DISTINCT FROM would find its operator through search_path; array_eq treats NULLs as equal too.
    wrong_sql := format('NOT pg_catalog.array_eq(ARRAY[%s::%s], ARRAY[%s])', stored,
                        (scd_internal.value_type_in(link.dimension, d.surrogate_key)).name_sql, lookup.expected_sql);
    IF link.at IS NULL AND d.scd_type = 2 THEN
        -- The fact got the version that was open at its load, and any version of its key may be that one.
        wrong_sql := wrong_sql || format(
            ' AND NOT EXISTS (SELECT FROM %s held WHERE %s AND held.%I OPERATOR(pg_catalog.=) %s)',
            link.dimension, scd_internal.same_key_sql(link, d, 'held', keys), d.surrogate_key, stored);
    END IF;
    value_sql := format('CASE WHEN %s THEN %s ELSE %s END', wrong_sql, lookup.stored_sql, stored);
END
$$;
COMMENT ON FUNCTION scd_internal.correction_sql IS 'SQL for whether a link of fact f is wrong, and for its right value';

CREATE FUNCTION scd_internal.facts_of_keys_sql(link scd_internal.links, keys_sql text, facts_sql text, locking text = '') RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN keys_sql IS NULL THEN facts_sql || locking
                ELSE format('SELECT stale.* FROM (%s) changed, LATERAL (%s AND %s%s) stale', keys_sql, facts_sql,
                            scd_internal.same_key_sql(link, scd_internal.linked_dimension(link), 'changed', scd_internal.fact_keys_sql(link)),
                            locking) END
$$;
COMMENT ON FUNCTION scd_internal.facts_of_keys_sql IS 'a query on facts f that ends in a WHERE clause, limited to the keys that another gives';

-- SELECT f.tableoid, f.ctid, <right value of each link> FROM fact f WHERE <a link is wrong> FOR NO KEY UPDATE OF f
--
-- With keys_sql, that runs once for each key of the first link's dimension that this query gives. The
-- row lock follows a concurrent update, and keeps the ctid good until the UPDATE.
CREATE FUNCTION scd_internal.restate_sql(links scd_internal.links[], keys_sql text,
                                         OUT read_sql text, OUT write_sql text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link scd_internal.links := links[1];
    parts record;
BEGIN
    PERFORM scd_internal.require_all_rows(link.fact);
    SELECT string_agg(format('%s AS key_%s', c.value_sql, n), ', ') AS outputs,
           string_agg(c.join_sql, '') AS joins,
           string_agg(c.wrong_sql, ' OR ') AS wrong,
           string_agg(format('%I = batch.key_%s', links[n].key_column, n), ', ') AS assignments
    INTO parts
    FROM generate_subscripts(links, 1) n,
         scd_internal.correction_sql(links[n], 'd' || n, keys_sql IS NOT NULL, scd_internal.fact_keys_sql(links[n])) c;

    read_sql := format('SELECT f.tableoid AS table_id, f.ctid AS row_id, %s FROM %s f%s WHERE (%s)',
                       parts.outputs, link.fact, parts.joins, parts.wrong);
    read_sql := scd_internal.facts_of_keys_sql(link, keys_sql, read_sql, ' FOR NO KEY UPDATE OF f');
    write_sql := format('UPDATE %s f SET %s FROM batch WHERE f.ctid OPERATOR(pg_catalog.=) batch.row_id'
                        ' AND f.tableoid OPERATOR(pg_catalog.=) batch.table_id', link.fact, parts.assignments);
END
$$;
COMMENT ON FUNCTION scd_internal.restate_sql IS 'the statements that restate links of one fact table';

CREATE FUNCTION scd_internal.infer_stored_sql(links scd_internal.links[], keys_sql text) RETURNS TABLE (read_sql text, write_sql text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.unknown_keys_sql(
               link, format('(%s) f', scd_internal.facts_of_keys_sql(links[1], keys_sql, format('SELECT f.* FROM %s f WHERE true', link.fact))),
               scd_internal.fact_keys_sql(link), 'f.' || quote_ident(link.at)),
           scd_internal.infer_sql(link.dimension, 'TABLE batch')
    FROM unnest(links) link WHERE link.missing = 'infer'
$$;
COMMENT ON FUNCTION scd_internal.infer_stored_sql IS 'the statements that infer the members which stored facts lack';

CREATE FUNCTION scd_internal.restate(links scd_internal.links[], keys_sql text) RETURNS bigint
LANGUAGE sql AS $$
    SELECT scd_internal.in_batches(read_sql, write_sql) FROM scd_internal.infer_stored_sql(links, keys_sql);
    SELECT scd_internal.in_batches(read_sql, write_sql) FROM scd_internal.restate_sql(links, keys_sql);
$$;
COMMENT ON FUNCTION scd_internal.restate IS 'restates locked links of one fact table, for all keys or those of a query, and counts the facts';

CREATE FUNCTION scd_internal.lock_links(fact regclass) RETURNS SETOF scd_internal.links
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.require_links(fact), scd_internal.queue_to_infer(fact);
    SELECT * FROM scd_internal.links l WHERE l.fact = lock_links.fact ORDER BY l.key_column FOR UPDATE;
$$;
COMMENT ON FUNCTION scd_internal.lock_links IS
    'the links of a fact table, after waiting for its loads and keeping them out until commit';

CREATE FUNCTION scd_restate(fact regclass) RETURNS bigint
LANGUAGE sql AS $$
    SELECT scd_internal.restate(ARRAY(SELECT scd_internal.lock_links(fact)), NULL)
$$;
COMMENT ON FUNCTION scd_restate IS 're-points the facts whose version is wrong or was missing, and counts them';

CREATE FUNCTION scd_internal.erased_after(dimension regclass, revision bigint) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_erased_after';
COMMENT ON FUNCTION scd_internal.erased_after IS 'whether the later revisions may fail to name a key that changed, as after an erasure';

-- Records the revision first: what commits later has a higher one, and is visited next time.
CREATE FUNCTION scd_internal.catch_up_sql(link scd_internal.links) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.linked_dimension(link);
    newest bigint;
    changes_known boolean;
BEGIN
    -- A crash empties an unlogged dimension and its audit, and leaves no trace of that.
    IF d.audit_from IS NOT NULL AND d.audit_paused_at IS NULL AND has_table_privilege(link.dimension, 'SELECT')
       AND NOT scd_internal.is_unlogged(link.dimension) THEN
        newest := greatest(scd_internal.revision(link.dimension), d.audit_from);
        -- The time tells apart a dimension that was registered anew, whose revisions start again.
        changes_known := d.audit_from <= link.restated_revision AND d.audit_from_at <= link.restated_at
                         AND NOT scd_internal.erased_after(link.dimension, link.restated_revision);
    END IF;
    IF changes_known AND newest = link.restated_revision THEN
        RETURN;
    END IF;

    UPDATE scd_internal.links l SET restated_revision = newest, restated_at = clock_timestamp()
    WHERE l.fact = link.fact AND l.key_column = link.key_column;
    RETURN NEXT CASE WHEN changes_known AND scd_internal.can_seek_facts(link, d) THEN
        CASE WHEN scd_internal.is_sharded(d.dimension) THEN scd_internal.changed_shard_keys_sql(d, link.restated_revision)
             ELSE format('SELECT DISTINCT %s FROM scd_internal.changed_keys(NULL::%s, %s)',
                         scd_internal.quoted(d.business_key), link.dimension, link.restated_revision) END END;
END
$$;
COMMENT ON FUNCTION scd_internal.catch_up_sql IS
    'a query for the keys that changed since the last call; NULL for all keys, and no row for none';

CREATE FUNCTION scd_internal.restate_changes(fact regclass) RETURNS bigint
LANGUAGE sql AS $$
    SELECT COALESCE(pg_catalog.sum(scd_internal.restate(ARRAY[link], keys_sql)), 0)::bigint
    FROM scd_internal.lock_links(fact) link, scd_internal.catch_up_sql(link) keys_sql
$$;
COMMENT ON FUNCTION scd_internal.restate_changes IS
    'like scd_restate, but only for the keys that changed since the last call';
