-- What a correction does for linked facts, beyond what any change does.

CREATE FUNCTION scd_internal.may_restate(link scd_internal.links) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_has_role(f.relowner, d.relowner, 'USAGE') AND NOT row_security_active(f.oid)
           AND has_table_privilege(f.oid, 'SELECT') AND has_table_privilege(f.oid, 'UPDATE')
    FROM pg_class f, pg_class d WHERE f.oid = link.fact AND d.oid = link.dimension
$$;
COMMENT ON FUNCTION scd_internal.may_restate IS 'whether the caller may read all facts of a link, and trust their owner';

CREATE FUNCTION scd_internal.members_for_facts(dimension regclass, key text[]) RETURNS TABLE (fact oid, sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT l.fact, scd_internal.infer_sql(l.dimension, read_sql)
    FROM scd_internal.links l, scd_internal.infer_stored_sql(ARRAY[l], scd_internal.one_key_sql(l.dimension, key)) WHERE l.dimension = $1
$$;
COMMENT ON FUNCTION scd_internal.members_for_facts IS 'the statements that infer the members which the facts of a key, or all, now lack';

-- An UPDATE would leave a linked dimension's marks and facts under its former key. And only a correction tells
-- the instants of its own from its former parent's boundaries, which must leave no mark.
CREATE FUNCTION scd_internal.rekeys_of_children(dimension regclass, key text[], new_key text[]) RETURNS TABLE (fact oid, sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT l.fact, format('SELECT scd_internal.execute_each(%L)', CASE WHEN is_key THEN
        format('SELECT pg_catalog.format(%L, pg_catalog.to_jsonb(k.*), pg_catalog.jsonb_concat(pg_catalog.to_jsonb(k.*), %L)) FROM (%s) k',
               format('CALL %s.scd_rekey(%s, %%L, %%L)', home, l.fact::oid), changes,
               scd_internal.distinct_keys_sql(l.fact, format('(SELECT f.* FROM %s f, %s) f', l.fact, scd_internal.with_key_sql(l, key))))
    ELSE
        format('SELECT pg_catalog.format(%L, own_key, %L, pg_catalog.lower(stay), pg_catalog.upper(stay)) FROM ('
               'SELECT own_key, pg_catalog.unnest(pg_catalog.range_agg(period)) FROM (%s) versions(own_key, period, is_old) GROUP BY own_key'
               ' HAVING pg_catalog.bool_or(is_old)) stays(own_key, stay)',
               format('CALL %s.scd_correct(%s, %%L, %%L, %%L::pg_catalog.timestamptz, %%L::pg_catalog.timestamptz)', home, l.fact::oid), changes,
               (SELECT string_agg(format('SELECT (SELECT pg_catalog.to_jsonb(k.*) FROM (SELECT %s) k), pg_catalog.tstzrange(%s, %s), %L::boolean FROM %s f, %s',
                                         (SELECT string_agg(format('f.%I', c), ', ') FROM unnest(child.business_key) c),
                                         scd_internal.period_start(child, 'f'), scd_internal.period_end(child, 'f'), is_old, l.fact, scd_internal.with_key_sql(l, parent)), ' UNION ALL ')
                FROM (VALUES (key, true), (new_key, false)) keys(parent, is_old))) END)
    FROM scd_internal.links l JOIN scd_internal.dimensions child ON child.dimension = l.fact,
         (SELECT replace(extnamespace::regnamespace::text, '%', '%%') FROM pg_extension WHERE extname = 'scd') extension(home),
         LATERAL (SELECT jsonb_object_agg(name, new), bool_and(name = ANY (child.business_key)), bool_or(name = ANY (child.business_key))
                  FROM unnest(l.business_key, key, new_key) k(name, old, new) WHERE old <> new) changed(changes, is_key, touches_key)
    WHERE l.dimension = $1 AND (is_key OR child.scd_type = 2 AND NOT touches_key)
$$;
COMMENT ON FUNCTION scd_internal.rekeys_of_children IS 'the corrections that a change of key needs in linked dimensions, before their other rows are updated';
