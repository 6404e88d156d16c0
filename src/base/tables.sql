-- What holds for any table: its columns, its defaults and its triggers.

CREATE FUNCTION scd_internal.columns(relation regclass)
RETURNS TABLE (name text, number smallint, type regtype, typmod integer, definition text,
               not_null boolean, has_default boolean, is_identity boolean, is_computed boolean)
LANGUAGE plpgsql STABLE ROWS 20 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT attname::text, attnum, atttypid::regtype, atttypmod,
           concat(format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, 0)::regcollation::text),
           attnotnull AND NOT EXISTS (SELECT FROM pg_constraint
                                      WHERE conrelid = relation AND contype = 'n' AND NOT convalidated AND conkey = ARRAY[attnum]),
           atthasdef, attidentity <> '', attgenerated <> ''
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum;
END
$$;
COMMENT ON FUNCTION scd_internal.columns IS 'the columns of a table in order, each with its type and collation as SQL';

CREATE FUNCTION scd_internal.column_numbers(relation regclass, columns text[]) RETURNS smallint[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(c.number ORDER BY u.n)
    FROM unnest(columns) WITH ORDINALITY u(name, n) JOIN scd_internal.columns(relation) c USING (name)
$$;
COMMENT ON FUNCTION scd_internal.column_numbers IS 'the attribute numbers of these columns, in the given order';

CREATE FUNCTION scd_internal.row_type(relation regclass) RETURNS regtype
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT reltype::regtype FROM pg_class WHERE oid = relation
$$;
COMMENT ON FUNCTION scd_internal.row_type IS 'the type of the rows of a table';

CREATE FUNCTION scd_internal.generated_columns(relation regclass) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = relation AND NOT attisdropped AND (attgenerated <> '' OR attidentity = 'a'))
$$;
COMMENT ON FUNCTION scd_internal.generated_columns IS 'the GENERATED ALWAYS columns, which take no value from a source';

CREATE FUNCTION scd_internal.default_row(catalog name, INOUT fresh anyelement)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE (SELECT 'SELECT ' || string_agg(coalesce(pg_get_expr(adbin, adrelid), 'NULL'), ', ' ORDER BY attnum)
             FROM pg_extension
             JOIN pg_class c ON c.oid = ANY (extconfig)
             JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
             WHERE extname = 'scd' AND relname = catalog) INTO fresh;
END
$$;
COMMENT ON FUNCTION scd_internal.default_row IS 'what each new row of a catalog starts from: its defaults, and NULL elsewhere';

CREATE FUNCTION scd_internal.enable_always(relation regclass, triggers name[]) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s %s', relation,
                   (SELECT string_agg(format('ENABLE ALWAYS TRIGGER %I', name), ', ') FROM unnest(triggers) name));
END
$$;
COMMENT ON FUNCTION scd_internal.enable_always IS 'makes triggers fire whatever session_replication_role says';

-- These two are not pinned, and so work under the search_path of their caller.
CREATE FUNCTION scd_internal.execute(statements text[]) RETURNS void
LANGUAGE plpgsql STRICT AS $$
DECLARE
    statement pg_catalog.text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        EXECUTE COALESCE(statement, '');
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.execute IS 'runs statements in order, and passes over nulls';

CREATE FUNCTION scd_internal.has_rows(relation regclass, OUT has_rows boolean)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE pg_catalog.format('SELECT EXISTS (SELECT 1 FROM %s)', relation) INTO has_rows;
END
$$;
COMMENT ON FUNCTION scd_internal.has_rows IS 'whether the caller sees a row in a table';
