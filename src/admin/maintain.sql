-- Routine upkeep of all of a role's dimensions.

-- In the order in which runs lock their targets. Each is handled as its owner, for a superuser's sake.
CREATE PROCEDURE scd_maintain()
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    FOR d IN SELECT stored.* FROM scd_internal.dimensions stored JOIN pg_class ON oid = dimension
             WHERE pg_has_role(relowner, 'USAGE') ORDER BY dimension
    LOOP
        PERFORM scd_internal.migrate(d.dimension) WHERE d.format <> scd_internal.stored_format();
        PERFORM scd_internal.follow_rights(d.dimension);
        d := scd_internal.registered(d.dimension);
        IF EXISTS (SELECT FROM scd_internal.damaged_side_tables(d)) THEN
            RAISE WARNING 'skipping %, whose side tables are damaged', d.dimension USING HINT = 'scd_check says what to mend.';
        ELSE
            PERFORM scd_internal.as_owner(d.dimension, format('SELECT scd_internal.apply_retention(%L, lazily => false)', d.dimension));
            PERFORM scd_internal.save_setups(ARRAY[d.dimension]);
        END IF;
    END LOOP;
    PERFORM scd_internal.secure_fact_rejects(fact), scd_internal.follow_rights(fact)
    FROM scd_internal.fact_rejects JOIN pg_class ON oid = fact WHERE pg_has_role(relowner, 'USAGE');
END
$$;
COMMENT ON PROCEDURE scd_maintain IS 'brings every dimension that the caller owns to the current format, and applies its retention';
