-- Following ALTER COLUMN TYPE on the key, period, flag and surrogate columns of a dimension.

-- The command comes inside a record, because PL/pgSQL accepts no argument of its type.
CREATE FUNCTION scd_internal.marks_conversion(d scd_internal.dimensions, ddl record) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
BEGIN
    RETURN scd_internal.key_conversion(d, ARRAY(
        SELECT scd_internal.conversion(ddl.command, name, scd_internal.column_numbers(d.dimension, d.business_key), relation)
        FROM unnest(d.business_key) WITH ORDINALITY key(name, n), scd_internal.side_table_kinds(d)
        WHERE kind = 'marks' AND relation = ANY (scd_internal.verified_side_tables(d)) ORDER BY n));
END
$$;
COMMENT ON FUNCTION scd_internal.marks_conversion IS 'SQL that converts the keys of the marks as a command converted those of the dimension; NULL if none is needed';

CREATE FUNCTION scd_internal.follow_retype(relation regclass, ddl record) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    retyped text[] := scd_internal.retyped_columns(ddl.command);
    shifted text;
BEGIN
    IF retyped = '{}' THEN
        RETURN NULL;
    END IF;
    PERFORM scd_internal.require_derived_types(d);
    PERFORM scd_internal.require_unsharded(relation, 'changing the type of this column')
    WHERE retyped && scd_internal.structural_columns(d) OR d.derived <> '{}' OR d.type0 || d.type1_all <> '{}';
    IF NOT retyped && scd_internal.structural_columns(d) THEN
        RETURN NULL;
    END IF;

    PERFORM scd_internal.require_structural_types(d);
    SELECT name INTO shifted FROM unnest(ARRAY[d.valid_from, d.valid_to]) name
    WHERE scd_internal.conversion(ddl.command, name, '{}', relation) IS NOT NULL;
    IF FOUND THEN
        RAISE EXCEPTION 'cannot convert period column "%" of dimension %', shifted, relation
            USING ERRCODE = 'feature_not_supported', DETAIL = 'Its marks and snapshot times would no longer fit its periods.',
                  HINT = 'Call scd_unregister first, and register the table again afterwards.';
    END IF;
    PERFORM scd_internal.require_usable_key(d);
    IF d.guard = 'exclusion' AND NOT scd_internal.is_sharded(relation) AND NOT EXISTS (SELECT FROM scd_internal.exclusion_guards(d)) THEN
        RAISE EXCEPTION 'no exclusion constraint would guard dimension % after this change', relation
            USING ERRCODE = 'feature_not_supported',
                  HINT = 'Call scd_alter with guard => ''trigger'' first, and with guard => ''exclusion'' afterwards.';
    END IF;
    PERFORM scd_internal.require_sound_rows(d, relation);
    RETURN scd_internal.marks_conversion(d, ddl);
END
$$;
COMMENT ON FUNCTION scd_internal.follow_retype IS 'checks ALTER COLUMN TYPE on a dimension, and returns the SQL that its marks need, if any';
