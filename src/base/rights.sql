-- Checking the rights of the caller.

CREATE FUNCTION scd_internal.require_owner(relation regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_require_owner';
COMMENT ON FUNCTION scd_internal.require_owner IS 'raises 42501 unless the caller owns the relation';

CREATE FUNCTION scd_internal.require_all_rows(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('42501', format('row security would hide rows of %s', relation),
                             hint => 'Use a role that its policies do not restrict.')
    WHERE row_security_active(relation)
$$;
COMMENT ON FUNCTION scd_internal.require_all_rows IS 'raises 42501 if row security applies to the caller';

CREATE FUNCTION scd_internal.make_private(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = relation);
BEGIN
    PERFORM scd_internal.execute(array_agg(DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', relation, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))))
    FROM aclexplode(class.relacl) WHERE grantee <> class.relowner;
    IF class.relacl IS NOT NULL THEN
        EXECUTE format('GRANT ALL ON %s TO %s', relation, class.relowner::regrole);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.make_private IS 'leaves the owner all privileges on a table or sequence, and others none';
