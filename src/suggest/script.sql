-- scd_suggest: a first set-up for a source, as a script.

CREATE FUNCTION scd_internal.suggest_name(source regclass, given text, default_schema text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[];
    name text;
BEGIN
    BEGIN
        parts := coalesce(parse_ident(given),
                          (SELECT ARRAY[('dim_' || relname)::name::text] FROM pg_class WHERE oid = source));
    EXCEPTION WHEN invalid_parameter_value THEN
        parts := ARRAY[given];
    END;
    IF cardinality(parts) = 1 THEN
        parts := coalesce(default_schema, 'public') || parts;
    END IF;
    IF cardinality(parts) > 2 OR given = '' THEN
        RAISE EXCEPTION 'invalid name for the dimension: "%"', given
            USING ERRCODE = 'invalid_name', HINT = 'Write table or schema.table.';
    END IF;
    name := format('%I.%I', VARIADIC parts);
    IF to_regclass(name) IS NOT NULL THEN
        RAISE EXCEPTION 'relation % already exists', name
            USING ERRCODE = 'duplicate_table', HINT = 'Give the new dimension another name, as the second argument.';
    END IF;
    RETURN name;
END
$$;
COMMENT ON FUNCTION scd_internal.suggest_name IS 'the qualified name of the dimension to create';

CREATE FUNCTION scd_internal.as_comment(lines text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(rtrim('-- ' || line), E'\n' ORDER BY n)
    FROM regexp_split_to_table(lines, E'[\r\n]') WITH ORDINALITY l(line, n)
$$;
COMMENT ON FUNCTION scd_internal.as_comment IS 'text as an SQL comment, even where a name in it holds a line break';

CREATE FUNCTION scd_internal.script(source regclass, statements text, has_key boolean, VARIADIC remarks text[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_key THEN
        RAISE WARNING 'could not infer the key of %', source
            USING HINT = 'The script does nothing until you answer its question.';
        statements := scd_internal.as_comment(statements);
    END IF;
    RETURN format(E'%s\n\n%s\n', scd_internal.as_comment(array_to_string(remarks, E'\n\n')), statements);
END
$$;
COMMENT ON FUNCTION scd_internal.script IS 'statements under their remarks; without a key, they are comments too';

CREATE FUNCTION scd_internal.suggest_free_names(taken text[]) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format(E',\n    %s => %L', argument,
                             (SELECT free FROM generate_series(0, cardinality(taken)) n, concat('version_', name, nullif(n, 0)) free
                              WHERE free <> ALL (taken) ORDER BY n LIMIT 1)), '')
    FROM (VALUES ('valid_from', 'valid_from'), ('valid_to', 'valid_to'), ('is_current', 'is_current'),
                 ('surrogate_key', 'scd_key')) defaults(argument, name)
    WHERE name = ANY (taken)
$$;
COMMENT ON FUNCTION scd_internal.suggest_free_names IS 'the arguments that rename those columns of scd whose names a source uses';

CREATE FUNCTION scd_internal.suggest_table(columns scd_internal.column_profile[], key text[], left_out text[],
                                           OUT definitions text, OUT arguments text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format(E'    -- %s\n    %I %s', coalesce('type ' || scd_type || ': ' || reason, 'the key'), name, type_sql),
                      E',\n' ORDER BY ordinal),
           concat(coalesce(
                      E',\n    type2 => ' || quote_literal(array_agg(name ORDER BY ordinal) FILTER (WHERE scd_type = 2)),
                      E',\n    type1 => ' || quote_literal(array_agg(name ORDER BY ordinal) FILTER (WHERE scd_type = 1))),
                  scd_internal.suggest_free_names(array_agg(lower(name))))
    FROM unnest(columns) c LEFT JOIN scd_internal.suggest_tracking(c) ON array_position(key, c.name) IS NULL
    WHERE array_position(left_out, c.name) IS NULL
$$;
COMMENT ON FUNCTION scd_internal.suggest_table IS 'the columns of the dimension, and the arguments that register them';

CREATE FUNCTION scd_internal.suggest_script(source regclass, dimension text, columns scd_internal.column_profile[],
                                            path name[], prefix text, file scd_internal.suggested_file = NULL) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target text := scd_internal.suggest_name(source, dimension, path[1]);
    effective record := scd_internal.suggest_time(columns);
    row_number text := scd_internal.suggest_row_number(source, columns, effective.of_events);
    key record := scd_internal.suggest_key(source, columns, effective.name, row_number);
    tiebreak text := CASE WHEN key.is_log THEN row_number END;
    periods record := scd_internal.suggest_periods(source, columns, path);
    is_stack boolean := periods.valid_to IS NULL AND scd_internal.words_of(effective.name) ~ '^snapshot';
    deletes record;
    layout record;
    statements text;
    load text;
BEGIN
    IF periods.valid_to IS NOT NULL THEN
        SELECT periods.valid_from, NULL, NULL, periods.key, false, periods.key_remark, NULL
        INTO effective.name, effective.formats, effective.remark, key.names, key.is_log, key.remark, tiebreak;
    END IF;
    SELECT * INTO deletes FROM scd_internal.suggest_deletes(columns, key.names, key.is_log);
    layout := scd_internal.suggest_table(columns, key.names, ARRAY[effective.name, tiebreak, deletes.name, periods.valid_to, periods.row_id]);
    statements := concat(
        format(E'CREATE TABLE %s (\n%s\n);\n\n', target, layout.definitions),
        E'-- Type 2 columns keep history; type 1 columns are overwritten. scd_alter moves a column later.\n',
        format(E'SELECT %sscd_register(%L, %L%s);\n\n', prefix, target, coalesce(key.names, '{KEY_COLUMN}'), layout.arguments),
        CASE WHEN is_stack THEN E'-- The source holds snapshots, so a key that one of them lacks is closed at its time.\n'
             WHEN key.is_log THEN E'-- The source is a log of changes: any number of rows for a key, in any order.\n'
             WHEN periods.valid_to IS NOT NULL THEN E'-- The source is taken to hold the whole history, so a version that it lacks is removed.\n'
                  '-- If it holds that of only some keys, change the mode to ''replace''; if only some periods, to ''upsert''.\n'
             ELSE E'-- The source is taken to hold every key, so a key that it lacks is closed.\n'
                  '-- If it holds only some, change the mode to ''upsert''.\n' END,
        E'-- Repeat this call whenever the source has changed, or store it with scd_create_flow.\n');
    -- A condition sees a file's own text, where a missing value may be "".
    IF file.arguments IS NOT NULL THEN
        deletes.condition := format($q$nullif(btrim(%s), '')$q$, CASE WHEN file.is_json THEN 'doc->>' || quote_literal(deletes.name) ELSE quote_ident(deletes.name) END)
                             || substr(deletes.condition, length(quote_ident(deletes.name)) + 1);
    END IF;
    load := concat(
        format('CALL %sscd_merge(%L, %s, mode => %L', prefix, target, coalesce(file.arguments, quote_literal(source)),
               CASE WHEN key.is_log AND is_stack IS NOT TRUE THEN 'upsert' ELSE 'snapshot' END),
        CASE WHEN is_stack THEN E',\n    as_of_column => ' ELSE E',\n    effective => ' END || quote_literal(effective.name),
        E',\n    effective_to => ' || quote_literal(periods.valid_to),
        CASE WHEN periods.is_inclusive THEN ', effective_to_inclusive => true' END,
        E',\n    formats => ' || quote_literal(nullif(coalesce(file.formats - ARRAY[deletes.name, periods.row_id], '{}') || coalesce(effective.formats, '{}'), '{}')),
        E',\n    tiebreak => ' || quote_literal(tiebreak),
        E',\n    delete_when => ' || quote_literal(deletes.condition),
        ');');
    statements := statements || CASE WHEN file.is_content THEN scd_internal.as_comment(E'Make it with the bytes of the file as $1:\n' || load) ELSE load END;
    RETURN scd_internal.script(source, statements, key.names IS NOT NULL,
        format('A dimension for %s.', source), scd_internal.suggest_documents(columns), key.remark, effective.remark, periods.remark,
        'Order: ' || quote_ident(tiebreak) || ' numbers the rows, and decides between changes at the same time.',
        deletes.remark);
END
$$;
COMMENT ON FUNCTION scd_internal.suggest_script IS 'the script that makes a dimension for a source with these columns';

CREATE FUNCTION scd_internal.routine_prefix(path name[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%I.', nspname) FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'scd' AND nspname <> ALL (path)
$$;
COMMENT ON FUNCTION scd_internal.routine_prefix IS 'the schema of scd and a dot, or NULL if it is on the path';

CREATE FUNCTION scd_internal.suggestion(source regclass, dimension text, columns scd_internal.column_profile[], path name[]) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    prefix text := scd_internal.routine_prefix(path);
    history scd_internal.dimensions := CASE WHEN dimension IS NULL THEN scd_internal.likely_history(source, columns) END;
BEGIN
    IF history.dimension IS NOT NULL THEN
        RETURN scd_internal.history_script(history, columns, prefix);
    END IF;
    RETURN scd_internal.suggest_script(source, dimension, columns, path, prefix);
END
$$;
COMMENT ON FUNCTION scd_internal.suggestion IS 'the script for a table, taken as a history or as a source';

-- Not pinned, so that the source is read on the caller's search_path.
CREATE FUNCTION scd_suggest(source regclass = NULL, dimension text = NULL,
                            content bytea = NULL, file text = NULL, file_format text = 'csv', encoding text = 'UTF8') RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF content IS NOT NULL OR file IS NOT NULL THEN
        PERFORM scd_internal.fail('22023', 'exactly one of source, content and file must be given') WHERE source IS NOT NULL;
        RETURN scd_internal.suggest_for_file(dimension, pg_catalog.current_schemas(false), content, file, file_format, encoding);
    END IF;
    RETURN scd_internal.suggestion(source, dimension, scd_internal.profile(source), pg_catalog.current_schemas(false));
END
$$;
COMMENT ON FUNCTION scd_suggest IS 'a commented script that creates, registers and loads a dimension for a source, or registers a history table';
