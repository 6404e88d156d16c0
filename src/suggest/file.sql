-- scd_suggest for a file. Its first rows become a typed temporary view, which is then a source like any other.

CREATE FUNCTION scd_internal.likely_type(texts text[], OUT type_sql text, OUT format text, OUT value_sql text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    -- A leading zero marks a code, and no number.
    whole constant text := '-?(0|[1-9][0-9]*)';
    with_point constant text := '(' || whole || '|-?[1-9][0-9]{0,2}(,[0-9]{3})+)([.][0-9]+)?';
    with_comma constant text := '(' || whole || '|-?[1-9][0-9]{0,2}([.][0-9]{3})+)(,[0-9]+)?';
    day constant text := '[0-9]{4}-[0-9]{2}-[0-9]{2}';
    moment constant text := day || '([ T][0-9]{2}:[0-9]{2}[0-9:.]*)?';
    pattern text := scd_internal.likely_time_format(texts, cardinality(texts), 'infinity');
    shape text;
    rival text;
BEGIN
    FOR type_sql, shape, rival, format, value_sql IN VALUES
        ('boolean', 'true|false', NULL, NULL, 't'),
        ('bigint', whole, NULL, NULL, 't'),
        ('numeric', whole || '([.][0-9]+)?', NULL, NULL, 't'),
        ('numeric', with_point, with_comma, 'decimal_point', $q$replace(t, ',', '')$q$),
        ('numeric', with_comma, with_point, 'decimal_comma', $q$translate(t, ',.', '.')$q$),
        ('uuid', '[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', NULL, NULL, 't'),
        ('date', day, NULL, NULL, 't'),
        ('timestamp', moment, NULL, NULL, 't'),
        ('timestamptz', moment || ' ?(Z|[+-][0-9:]+)?', NULL, NULL, 't'),
        (CASE WHEN pattern ~ ':' THEN 'timestamp' ELSE 'date' END, CASE WHEN pattern IS NOT NULL THEN '.*' END, NULL,
         pattern, format('to_timestamp(t, %L)', pattern)),
        ('jsonb', '[{[].*', NULL, NULL, 't')
    LOOP
        CONTINUE WHEN shape IS NULL OR texts IS NULL OR EXISTS (SELECT FROM unnest(texts) t WHERE t !~* ('^(' || shape || ')$'))
                      OR rival IS NOT NULL AND NOT EXISTS (SELECT FROM unnest(texts) t WHERE t !~ ('^(' || rival || ')$'));
        value_sql := value_sql || '::' || type_sql;
        BEGIN
            EXECUTE format('SELECT count(%s) FROM unnest($1) t', value_sql) USING texts;
            RETURN;
        EXCEPTION WHEN data_exception THEN
            CONTINUE;
        END;
    END LOOP;
    SELECT 'text', NULL, NULL INTO type_sql, format, value_sql;
END
$$;
COMMENT ON FUNCTION scd_internal.likely_type IS 'the type and format by which all these texts can be read in just one way, and SQL that reads a text t so';

-- A file writes all its numbers in one way, and all its dates. So a value in another column's format settles a doubt.
CREATE FUNCTION scd_internal.likely_type_beside(texts text[], formats jsonb, OUT type_sql text, OUT format text, OUT value_sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT likely.*
    FROM (SELECT array_agg(CASE value WHEN 'decimal_comma' THEN '0,5' WHEN 'decimal_point' THEN '1,000.5'
                                      ELSE to_char(timestamp '2000-01-25', left(value, 10)) END)
          FROM jsonb_each_text(formats) WHERE array_to_string(texts, ' ') ~ '[0-9][.,/-]' GROUP BY value ~ '^decimal'
          UNION ALL SELECT NULL) other(examples), scd_internal.likely_type(texts || examples) likely
    WHERE examples IS NULL OR likely.format IS NOT NULL ORDER BY likely.format IS NULL, examples IS NOT NULL LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.likely_type_beside IS 'likely_type, given the formats of the other columns of a file';

CREATE FUNCTION scd_internal.suggest_for_file(dimension text, path name[], content bytea, file text, file_format text, encoding text)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    opened record := scd_internal.file_query(content, file, file_format, encoding, NULL, NULL, NULL, true);
    name text := coalesce(nullif(scd_internal.words_of(substring(file FROM '([^/.]+)[^/]*$')), ''), 'file')::name;
    is_json boolean := lower(file_format) = 'json';
    column_name text;
    likely record;
    items text[];
    formats jsonb;
    script text;
BEGIN
    EXECUTE format('CREATE TEMP TABLE "scd sample" AS SELECT * FROM (%s) rows WHERE scd_fault IS NULL LIMIT 30000',
                   coalesce(opened.query, 'SELECT NULL AS scd_fault'));
    PERFORM scd_internal.close_file(opened.handle);
    FOR pass IN 1 .. 2 LOOP
        EXIT WHEN pass = 2 AND formats IS NULL;
        items := NULL;
        -- A first column without a name only counts the rows.
        FOR column_name IN SELECT attname FROM pg_attribute
                           WHERE attrelid = to_regclass('pg_temp."scd sample"') AND attnum > 0
                             AND attname NOT IN ('scd_line', 'scd_fault', 'column 1') ORDER BY attnum
        LOOP
            -- A later code may begin with a zero, which a number would lose.
            EXECUTE format($q$SELECT * FROM scd_internal.likely_type_beside((SELECT array_agg(DISTINCT btrim(%I) COLLATE "C") FROM pg_temp."scd sample"
                                                                            WHERE btrim(%1$I) <> '' AND $2), $1)$q$, column_name)
            INTO likely USING CASE pass WHEN 2 THEN formats END,
                scd_internal.words_of(column_name) !~ '(code|phone|(^|_)(zip|mobile|fax|sku|ean|upc|gtin|isbn|ssn))(_(no|number))?$';
            items := items || CASE WHEN likely.value_sql IS NULL THEN quote_ident(column_name)
                                   ELSE format($q$(SELECT %s FROM nullif(btrim(%I), '') t) AS %2$I$q$, likely.value_sql, column_name) END;
            IF likely.format IS NOT NULL THEN
                formats := coalesce(formats, '{}') || jsonb_build_object(column_name, likely.format);
            END IF;
        END LOOP;
    END LOOP;
    IF items IS NULL THEN
        RAISE EXCEPTION 'the file has no JSON object with a field' USING ERRCODE = 'bad_copy_file_format';
    END IF;
    WHILE to_regclass(format('pg_temp.%I', name)) IS NOT NULL LOOP
        name := ('_' || name)::name;
    END LOOP;
    EXECUTE format('CREATE TEMP VIEW %I AS SELECT %s FROM pg_temp."scd sample"', name, array_to_string(items, ', '));

    script := scd_internal.suggest_script(
        format('pg_temp.%I', name)::regclass, dimension, scd_internal.profile(format('pg_temp.%I', name)::regclass), path, scd_internal.routine_prefix(path),
        ROW(concat(coalesce('file => ' || quote_literal(file), 'content => $1'),
                   CASE WHEN is_json THEN $q$, file_format => 'json', missing_columns => 'null'$q$ END,
                   ', encoding => ' || quote_literal(nullif(encoding, 'UTF8'))), formats, is_json, file IS NULL));
    EXECUTE format('DROP VIEW pg_temp.%I; DROP TABLE pg_temp."scd sample"', name);
    RETURN script;
END
$$;
COMMENT ON FUNCTION scd_internal.suggest_for_file IS 'the script that makes a dimension for a file';
