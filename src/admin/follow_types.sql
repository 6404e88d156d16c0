-- Following ALTER COLUMN TYPE on the key, period, flag and surrogate columns of a dimension.

-- The command comes inside a record, because PL/pgSQL accepts no argument of its type.
CREATE FUNCTION scd_internal.marks_conversion(d scd_internal.dimensions, ddl record) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    key record;
    changes text[];
    has_marks boolean;
BEGIN
    IF d.marks_table <> ALL (scd_internal.verified_side_tables(d)) OR d.marks_table IS NULL THEN
        RETURN NULL;
    END IF;
    FOR key IN
        SELECT c.name, c.definition, mark.name AS mark, c.definition <> mark.definition AS differs,
               scd_internal.conversion(ddl.command, c.name, scd_internal.column_numbers(d.dimension, d.business_key), d.marks_table)
        FROM unnest(d.business_key) WITH ORDINALITY k(name, n)
        JOIN scd_internal.columns(d.dimension) c USING (name)
        JOIN scd_internal.columns(d.marks_table) mark ON mark.number = n
    LOOP
        -- Packs hold keys as text, which stays the same among these types.
        IF key.conversion IS NOT NULL OR key.differs AND key.definition !~ '^(integer|bigint|(text|character varying[(0-9)]*) COLLATE "default")$' THEN
            PERFORM scd_internal.unpack_marks(d);
        END IF;
        IF key.conversion = '' THEN
            EXECUTE format('SELECT EXISTS (SELECT FROM %s)', d.marks_table) INTO has_marks;
            IF has_marks THEN
                RAISE EXCEPTION 'cannot convert key column "%" of % with the help of columns outside the key', key.name, d.dimension
                    USING ERRCODE = 'feature_not_supported',
                          DETAIL = 'The marks of the dimension hold only keys and times, and must be converted too.',
                          HINT = 'Read only key columns in USING, or first drop the marks with scd_prune and marks_before, or with scd_unregister and purge.';
            END IF;
            key.conversion := 'NULL';
        END IF;
        IF key.differs OR key.conversion IS NOT NULL THEN
            changes := changes || format('ALTER %I TYPE %s%s', key.mark, key.definition, ' USING ' || key.conversion);
        END IF;
    END LOOP;
    RETURN format('ALTER TABLE %s ', d.marks_table) || array_to_string(changes, ', ');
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
    PERFORM scd_internal.chosen_guard(d);
    PERFORM scd_internal.require_sound_rows(d, relation);
    RETURN scd_internal.marks_conversion(d, ddl);
END
$$;
COMMENT ON FUNCTION scd_internal.follow_retype IS 'checks ALTER COLUMN TYPE on a dimension, and returns the SQL that its marks need, if any';
