-- Re-pointing stored facts after their dimensions changed.

CREATE FUNCTION scd_internal.facts_of_keys_sql(link scd_internal.links, keys_sql text, facts_sql text, locking text = '') RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN keys_sql IS NULL THEN facts_sql || locking
                ELSE format('SELECT stale.* FROM (%s) changed, LATERAL (%s AND %s%s) stale', keys_sql, facts_sql,
                            scd_internal.same_key_sql(link, scd_internal.linked_dimension(link), 'changed', scd_internal.fact_keys_sql(link)),
                            locking) END
$$;
COMMENT ON FUNCTION scd_internal.facts_of_keys_sql IS 'a query on facts f that ends in a WHERE clause, limited to the keys that another gives';

-- With keys_sql, the read runs once for each key of the first link's dimension that this query gives. The
-- row lock follows a concurrent update, and keeps the ctid good until the UPDATE.
CREATE FUNCTION scd_internal.restate_sql(links scd_internal.links[], keys_sql text, OUT read_sql text, OUT write_sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.require_all_rows(links[1].fact);
    SELECT scd_internal.facts_of_keys_sql(links[1], keys_sql, format('SELECT f.tableoid AS table_id, f.ctid AS row_id, %s FROM %s',
               string_agg(format('%s AS key_%s', c.value_sql, n), ', '), scd_internal.stale_facts_sql(links, keys_sql IS NOT NULL)), ' FOR NO KEY UPDATE OF f'),
           format('UPDATE %s f SET %s FROM batch WHERE f.ctid OPERATOR(pg_catalog.=) batch.row_id AND f.tableoid OPERATOR(pg_catalog.=) batch.table_id',
                  links[1].fact, string_agg(scd_internal.assignments_sql(links[n], 'batch.key_' || n), ', '))
    FROM generate_subscripts(links, 1) n,
         scd_internal.correction_sql(links[n], 'd' || n, keys_sql IS NOT NULL, scd_internal.fact_keys_sql(links[n])) c;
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
    SELECT CASE WHEN (scd_internal.citus_table(links[1].fact)).bounds IS NULL
                THEN (SELECT scd_internal.in_batches(read_sql, write_sql) FROM scd_internal.restate_sql(links, keys_sql))
                ELSE (SELECT pg_catalog.sum(scd_internal.restate_distributed(link))::bigint FROM pg_catalog.unnest(links) link) END;
$$;
COMMENT ON FUNCTION scd_internal.restate IS 'restates locked links of one fact table, for all keys or those of a query, and counts the facts';

CREATE FUNCTION scd_internal.lock_links(fact regclass) RETURNS SETOF scd_internal.links
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.await_dimensions(fact);
    SELECT * FROM scd_internal.links l WHERE l.fact = lock_links.fact ORDER BY l.key_column FOR UPDATE;
$$;
COMMENT ON FUNCTION scd_internal.lock_links IS
    'the links of a fact table, after waiting for its loads and keeping them out until commit';

CREATE FUNCTION scd_internal.execute_each(query text) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOR statement IN EXECUTE query LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.execute_each IS 'runs the statements that a query gives';

-- Where every change restates, a fact that lacks a version which is there came by plain SQL, or before the link.
CREATE FUNCTION scd_internal.unlinked_facts_sql(fact regclass) RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT pg_catalog.count(%s) FROM %s f WHERE COALESCE(f.%I OPERATOR(pg_catalog.=) %L, f.%3$I IS NULL) AND %5$s IS NOT NULL',
                  new.found_sql, l.fact, l.key_column, l.missing_key, stored.found_sql)
    FROM scd_internal.links l JOIN scd_internal.dimensions d USING (dimension), scd_internal.fact_keys_sql(l) keys,
         scd_internal.lookup_sql(l, 'd', keys, 'f.' || quote_ident(l.at), true) stored,
         scd_internal.lookup_sql(l, 'd', keys, 'f.' || quote_ident(l.at), true, is_new => true) new
    WHERE l.fact = $1 AND l.restate = 'always' AND l.at IS NOT NULL AND coalesce(d.versions_from, d.pruned_before) IS NOT NULL
$$;
COMMENT ON FUNCTION scd_internal.unlinked_facts_sql IS 'queries that raise 22000 if such a fact is from before pruned versions';

CREATE FUNCTION scd_internal.restate_all(fact regclass) RETURNS bigint
LANGUAGE sql AS $$
    SELECT scd_internal.require_links(fact);
    SELECT scd_internal.execute_each(pg_catalog.format('SELECT scd_internal.unlinked_facts_sql(%s)', fact::pg_catalog.oid));
    SELECT CASE WHEN scd_internal.is_registered(fact) THEN scd_internal.follow(fact, dry_run => false)
                ELSE scd_internal.restate(ARRAY(SELECT scd_internal.lock_links(fact)), NULL) END
$$;
COMMENT ON FUNCTION scd_internal.restate_all IS 'scd_restate under a name that never changes';

CREATE FUNCTION scd_restate(fact regclass) RETURNS bigint
LANGUAGE sql AS $$
    SELECT scd_internal.restate_all(fact)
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
    IF changes_known AND link.restate = 'always' AND link.missing <> 'infer' THEN
        RETURN;
    END IF;
    -- Any fact may copy from the member that stands in for missing versions.
    RETURN NEXT CASE WHEN changes_known AND scd_internal.can_seek_facts(link, d)
                          AND (link.restate = 'always' OR link.copy IS NULL OR link.missing_key IS NULL) THEN
        format('SELECT DISTINCT %s FROM scd_internal.changed_keys(NULL::%s, %s)',
                         scd_internal.quoted(d.business_key), link.dimension, link.restated_revision) END;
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
