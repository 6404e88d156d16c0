-- Whether the derived columns follow from the rows.

CREATE FUNCTION scd_internal.misderived(dimension regclass) RETURNS TABLE (business_key text, name text)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_misderived';
COMMENT ON FUNCTION scd_internal.misderived IS 'each key and column in which deriving afresh would change a value';

CREATE FUNCTION scd_internal.shared_entities(d scd_internal.dimensions) RETURNS TABLE (business_key text, detail text, hint text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    entity text := scd_internal.derived_column(d, 'entity');
BEGIN
    IF entity IS NOT NULL THEN
        RETURN QUERY EXECUTE format($sql$
            SELECT key COLLATE "default", format('Another key also has the number %%s in column "%%s".', number, $1), $2
            FROM (SELECT concat_ws(', ', %1$s), %2$I, row_number() OVER (PARTITION BY %2$I ORDER BY %1$s)
                  FROM %3$s WHERE %2$I IS NOT NULL GROUP BY %2$I, %1$s) holder(key, number, place)
            WHERE place > 1$sql$, scd_internal.quoted(d.business_key), entity, d.dimension)
        USING entity, 'Set it to NULL in all versions of one of them, and that gets a new number.'::text;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.shared_entities IS 'the keys whose entity number is also that of a lower key';

CREATE FUNCTION scd_internal.derived_problems(d scd_internal.dimensions) RETURNS TABLE (business_key text, detail text, hint text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT m.business_key, format('Column "%s" does not follow from the versions of the key.', name),
                        'Repeat the call of scd_register, which repairs this.'
                 FROM scd_internal.misderived(d.dimension) m WHERE d.derived <> '{}' OR d.type0 || d.type1_all <> '{}';
    RETURN QUERY SELECT * FROM scd_internal.shared_entities(d);
EXCEPTION WHEN insufficient_privilege OR object_not_in_prerequisite_state THEN
    -- Other rules report these.
    RETURN;
END
$$;
COMMENT ON FUNCTION scd_internal.derived_problems IS 'the derived, type 0 and type1_all values that are wrong, if the caller can read them';
