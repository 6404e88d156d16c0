-- Deriving afresh for every key.

CREATE FUNCTION scd_internal.derive_all(dimension regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_derive_all';
COMMENT ON FUNCTION scd_internal.derive_all IS 'works out the derived, type 0 and type1_all columns of every row, as one revision';

CREATE FUNCTION scd_internal.derive_restored(dimension regclass, revision bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT scd_internal.derive_all($1) FROM %s WHERE revision > $2 AND operation = ''DERIVE'' LIMIT 1',
                   (scd_internal.registered(dimension)).log_table) USING dimension, revision;
END
$$;
COMMENT ON FUNCTION scd_internal.derive_restored IS 'derives afresh after a restore to a revision at which the columns were not derived as they are now';
