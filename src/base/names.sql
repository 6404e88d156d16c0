-- Finding columns by name, and writing their names in SQL.

CREATE FUNCTION scd_internal.quoted(columns text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT string_agg(quote_ident(c), ', ' ORDER BY n) FROM unnest(columns) WITH ORDINALITY u(c, n));
END
$$;
COMMENT ON FUNCTION scd_internal.quoted IS 'column names as a list for SQL';

CREATE FUNCTION scd_internal.column_sql(name text, alias text = NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(quote_ident(alias) || '.', '') || quote_ident(name);
END
$$;
COMMENT ON FUNCTION scd_internal.column_sql IS 'a column as SQL, after the alias of its table if one is given';

CREATE FUNCTION scd_internal.column_named(relation regclass, given text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns text[] := ARRAY(SELECT attname::text FROM pg_attribute
                            WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum);
    similar_names text[] := ARRAY(SELECT c FROM unnest(columns) c
                                  WHERE lower(c COLLATE "default") = lower(given COLLATE "default"));
BEGIN
    IF given = ANY (columns) THEN
        RETURN given;
    ELSIF cardinality(similar_names) > 1 THEN
        RAISE EXCEPTION 'column name "%" is ambiguous in %', given, relation
            USING ERRCODE = 'ambiguous_column', DETAIL = format('It matches %s.', scd_internal.quoted(similar_names)),
                  HINT = 'Write the name in its exact letter case.';
    END IF;
    RETURN similar_names[1];
END
$$;
COMMENT ON FUNCTION scd_internal.column_named IS 'the column of this name, exactly or in another letter case; else NULL';

CREATE FUNCTION scd_internal.required_column(relation regclass, given text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('42703', format('column "%s" of %s does not exist', given, relation),
               hint => format('Its columns are %s.', string_agg(quote_ident(attname), ', ' ORDER BY attnum)))
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
    HAVING scd_internal.column_named(relation, given) IS NULL;
    SELECT scd_internal.column_named(relation, given);
$$;
COMMENT ON FUNCTION scd_internal.required_column IS 'like column_named, but 42703 if there is none';
