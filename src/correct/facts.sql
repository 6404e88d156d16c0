-- What a correction does for linked facts, beyond what any change does. Keys come as text, in the order of their columns.

CREATE FUNCTION scd_internal.may_restate(link scd_internal.links) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_has_role(f.relowner, d.relowner, 'USAGE') AND NOT row_security_active(f.oid)
           AND has_table_privilege(f.oid, 'SELECT') AND has_table_privilege(f.oid, 'UPDATE')
    FROM pg_class f, pg_class d WHERE f.oid = link.fact AND d.oid = link.dimension
$$;
COMMENT ON FUNCTION scd_internal.may_restate IS 'whether the caller may read all facts of a link, and trust their owner';

-- Both keys change in one statement, since a foreign key may look at the row after each.
CREATE FUNCTION scd_internal.rekey_sql(link scd_internal.links, old_key text[], new_key text[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys text[] := scd_internal.key_literals(link.fact, link.business_key, new_key);
    changed text[] := ARRAY(SELECT name FROM unnest(link.business_key, old_key, new_key) k(name, old, new) WHERE old <> new);
    facts_sql text := format('(%s) former WHERE %s', scd_internal.one_key_sql(link.dimension, old_key),
        scd_internal.same_key_sql(link, scd_internal.linked_dimension(link), 'former', scd_internal.fact_keys_sql(link)));
    child scd_internal.dimensions := (SELECT d FROM scd_internal.dimensions d WHERE dimension = link.fact);
BEGIN
    RETURN QUERY
    SELECT format('SELECT scd_internal.fail(''23503'', %L, %L, %L) FROM %s f, %s',
                  format('cannot give the rows of %s their new key', link.fact), obstacle, mend, link.fact, facts_sql)
    FROM (SELECT format('The link of column "%s" to %s looks up the same column.', key_column, dimension),
                 'Unlink that column for the change of key, or give each link columns of its own.'
          FROM scd_internal.links WHERE fact = link.fact AND dimension <> link.dimension AND business_key && changed
          UNION ALL
          SELECT 'An UPDATE of that table would make new versions.', 'Call scd_disable_triggers for it first.'
          WHERE child.triggers) refusals(obstacle, mend);
    RETURN NEXT format('UPDATE %s f SET (%s) = ROW(%s)%s FROM %s', link.fact, scd_internal.quoted(link.business_key), array_to_string(keys, ', '),
                       CASE WHEN child.scd_type IS DISTINCT FROM 2
                            THEN ', ' || scd_internal.assignments_sql(link, (scd_internal.correction_sql(link, 'd', true, keys)).value_sql) END,
                       facts_sql);
END
$$;
COMMENT ON FUNCTION scd_internal.rekey_sql IS 'the statements that move the facts of one link to another key, or refuse to';

CREATE FUNCTION scd_internal.corrections_of_facts(dimension regclass, key text[], new_key text[]) RETURNS TABLE (fact oid, sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT l.fact, sql FROM scd_internal.links l, LATERAL (
        SELECT scd_internal.rekey_sql(l, key, new_key) WHERE new_key IS NOT NULL
        UNION ALL
        SELECT scd_internal.infer_sql(l.dimension, read_sql)
        FROM scd_internal.infer_stored_sql(ARRAY[l], scd_internal.one_key_sql(l.dimension, key)) WHERE new_key IS NULL) statements(sql)
    WHERE l.dimension = corrections_of_facts.dimension
$$;
COMMENT ON FUNCTION scd_internal.corrections_of_facts IS 'the statements that give facts their new key, or the members that they now lack';
