-- What a correction does for linked facts, beyond what any change does.

CREATE FUNCTION scd_internal.may_restate(link scd_internal.links) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_has_role(f.relowner, d.relowner, 'USAGE') AND NOT row_security_active(f.oid)
           AND has_table_privilege(f.oid, 'SELECT') AND has_table_privilege(f.oid, 'UPDATE')
    FROM pg_class f, pg_class d WHERE f.oid = link.fact AND d.oid = link.dimension
$$;
COMMENT ON FUNCTION scd_internal.may_restate IS 'whether the caller may read all facts of a link, and trust their owner';

CREATE FUNCTION scd_internal.members_for_facts(dimension regclass, key text[], unused text[]) RETURNS TABLE (fact oid, sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT l.fact, scd_internal.infer_sql(l.dimension, read_sql)
    FROM scd_internal.links l, scd_internal.infer_stored_sql(ARRAY[l], scd_internal.one_key_sql(l.dimension, key)) WHERE l.dimension = $1
$$;
COMMENT ON FUNCTION scd_internal.members_for_facts IS 'the statements that infer the members which the facts of a key, or all, now lack';
