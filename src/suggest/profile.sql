-- What scd_suggest knows of a source: its columns, and the statistics of a sample. Unlike those of
-- pg_stats, they exist for views and for tables that were never analyzed.

CREATE FUNCTION scd_internal.words_of(name text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT btrim(lower(regexp_replace(regexp_replace(name, '([a-z0-9])([A-Z])', E'\\1_\\2', 'g'), E'\\W+', '_', 'g')), '_')
$$;
COMMENT ON FUNCTION scd_internal.words_of IS 'a name in snake case';

CREATE FUNCTION scd_internal.identified_by(words text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ltrim(substring('_' || words FROM '^(.*)_(?:id|key|code|no|number|uuid|sku|symbol)$'), '_')
$$;
COMMENT ON FUNCTION scd_internal.identified_by IS 'customer for customer_id, empty for id, NULL if not named like a key';

-- By hash, since not every type has an equality.
CREATE FUNCTION scd_internal.count_distinct_sql(columns text[]) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('pg_catalog.count(DISTINCT pg_catalog.hashtextextended(ROW(%s)::pg_catalog.text, 0))'
                  ' FILTER (WHERE ROW(%1$s) IS NOT NULL)', scd_internal.quoted(columns))
$$;
COMMENT ON FUNCTION scd_internal.count_distinct_sql IS 'SQL that counts the different values of columns, without NULLs';

CREATE FUNCTION scd_internal.past_time_sql(column_name text, t scd_internal.value_type) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
    SELECT CASE
        WHEN t.base = ANY ('{timestamptz,timestamp,date}'::regtype[]) THEN
            format('pg_catalog.isfinite(%I) AND %1$I OPERATOR(pg_catalog.<) (pg_catalog.now() OPERATOR(pg_catalog.+) %2$s)',
                   column_name, 'interval ''12 hours''')
        WHEN t.category = 'S' THEN
            format('%I::pg_catalog.text COLLATE pg_catalog."C" OPERATOR(pg_catalog.~) %L AND '
                   'pg_catalog.replace(%1$I::pg_catalog.text COLLATE pg_catalog."C", ''T'', '' '') OPERATOR(pg_catalog.<) %3$L',
                   column_name, '^(19|20)[0-9]{2}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])([ T][0-9]{2}:[0-9]{2}|$)',
                   to_char(now() + interval '12 hours', 'YYYY-MM-DD HH24:MI'))
        ELSE 'false' END
$$;
COMMENT ON FUNCTION scd_internal.past_time_sql IS 'SQL that is true for a value that a load would take as a time';

-- The sample must settle whether the day or the month comes first.
CREATE FUNCTION scd_internal.likely_time_format(texts text[], sampled bigint, latest timestamptz = now() + interval '12 hours') RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    shape text[] := regexp_match((SELECT t FROM unnest(texts) t ORDER BY length(t) DESC LIMIT 1),
                                 E'^\\d+([./-])\\d+\\1\\d{4}( \\d+:\\d+)?(:\\d+)?( [AP]M)?$');
    pattern text;
    fitting text[];
BEGIN
    IF shape IS NULL OR cardinality(texts) < sampled THEN
        RETURN NULL;
    END IF;
    FOREACH pattern IN ARRAY '{DD/MM/YYYY,MM/DD/YYYY}'::text[] LOOP
        pattern := concat(replace(pattern, '/', shape[1]),
                          CASE WHEN shape[4] IS NOT NULL THEN ' HH12:MI' WHEN shape[2] IS NOT NULL THEN ' HH24:MI' END,
                          CASE WHEN shape[3] IS NOT NULL THEN ':SS' END, CASE WHEN shape[4] IS NOT NULL THEN ' AM' END);
        BEGIN
            fitting := fitting || (SELECT CASE WHEN max(to_timestamp(t, pattern)) < latest THEN pattern END
                                   FROM unnest(texts) t);
        EXCEPTION WHEN data_exception THEN
            CONTINUE;
        END;
    END LOOP;
    RETURN CASE WHEN cardinality(fitting) = 1 THEN fitting[1] END;
END
$$;
COMMENT ON FUNCTION scd_internal.likely_time_format IS 'the one pattern by which all sampled texts are times before the latest, such as DD.MM.YYYY; else NULL';

-- Each count of different values holds a sort, so one query takes only a few columns.
CREATE FUNCTION scd_internal.profile_queries(source regclass, condition text, left_out text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    longest_key constant integer := 4;
    columns_at_once constant integer := 25;
    c record;
    key_like text[];
    completes_key text;
    profiles text[];
BEGIN
    PERFORM scd_internal.require_argument('source', source IS NOT NULL);
    FOR c IN
        SELECT attnum, attname::text AS name, scd_internal.words_of(attname) AS words, t AS type,
               concat(format_type(atttypid, atttypmod),
                      CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || t.collation_sql END) AS type_sql,
               pg_get_serial_sequence(source::text, attname) IS NOT NULL AS is_serial
        FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid JOIN pg_class ON pg_class.oid = attrelid,
             scd_internal.value_type_of(atttypid, atttypmod, attcollation) t
        WHERE attrelid = source AND attnum > 0 AND NOT attisdropped AND relkind IN ('r', 'p', 'v', 'm', 'f')
          AND attname <> ALL (left_out)
        ORDER BY attnum
    LOOP
        completes_key := 'NULL';
        IF scd_internal.identified_by(c.words) IS NOT NULL AND NOT c.is_serial
           AND coalesce(cardinality(key_like), 0) < longest_key THEN
            key_like := key_like || c.name;
            completes_key := format('CASE WHEN %s OPERATOR(pg_catalog.=) pg_catalog.count(*) THEN %L END',
                                    scd_internal.count_distinct_sql(key_like), key_like);
        END IF;
        profiles := profiles || format(
            'ROW(%s, %L, %L, %L, %L, %L, %L, pg_catalog.count(*), pg_catalog.count(%2$I), %8$s,'
            ' pg_catalog.count(*) FILTER (WHERE %s), %s, ARRAY[pg_catalog.min(%s), pg_catalog.max(%11$s)],'
            ' scd_internal.likely_time_format(pg_catalog.array_agg(%s) FILTER (WHERE %12$s OPERATOR(pg_catalog.~) %13$L),'
            ' pg_catalog.count(*)))::scd_internal.column_profile',
            c.attnum, c.name, c.words, c.type_sql, (c.type).base::oid, (c.type).category, c.is_serial,
            scd_internal.count_distinct_sql(ARRAY[c.name]), scd_internal.past_time_sql(c.name, c.type), completes_key,
            CASE WHEN (c.type).category IN ('S', 'N', 'E', 'Z')
                 THEN format('pg_catalog.left(%I::pg_catalog.text COLLATE pg_catalog."C", 10)', c.name) ELSE 'NULL::pg_catalog.text' END,
            CASE (c.type).category WHEN 'S' THEN format('%I::pg_catalog.text COLLATE pg_catalog."C"', c.name) ELSE 'NULL::pg_catalog.text' END,
            '^[0-9]{1,2}[./-][0-9]{1,2}[./-][0-9]{4}[ 0-9:APM]{0,12}$');
    END LOOP;
    IF profiles IS NULL AND left_out = '{}' THEN
        RAISE EXCEPTION '% is not a table or view with columns', source USING ERRCODE = 'wrong_object_type';
    END IF;
    RETURN ARRAY(SELECT format('SELECT ARRAY[%s] FROM (SELECT * FROM %s WHERE %s LIMIT 30000) sample',
                               array_to_string(profiles[first:first + columns_at_once - 1], ', '), source, condition)
                 FROM generate_series(1, cardinality(profiles), columns_at_once) first);
END
$$;
COMMENT ON FUNCTION scd_internal.profile_queries IS 'queries that profile the columns from the first 30,000 rows that meet a condition';

-- Reading the source can run the user's code, so search_path is not pinned.
CREATE FUNCTION scd_internal.profile(source regclass, condition text = 'true', left_out text[] = '{}')
RETURNS scd_internal.column_profile[]
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    query pg_catalog.text;
    part scd_internal.column_profile[];
    columns scd_internal.column_profile[] := '{}';
BEGIN
    FOREACH query IN ARRAY scd_internal.profile_queries(source, condition, left_out) LOOP
        EXECUTE query INTO part;
        columns := pg_catalog.array_cat(columns, part);
    END LOOP;
    RETURN columns;
END
$$;
COMMENT ON FUNCTION scd_internal.profile IS 'what a sample of a source says of its columns';

CREATE FUNCTION scd_internal.yes_and_no(c scd_internal.column_profile) RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pair
    FROM (VALUES ('{1,0}'::text[]), ('{Y,N}'), ('{T,F}'), ('{Yes,No}'), ('{True,False}'), ('{Current,Expired}'), ('{Active,Inactive}')) known(usual),
         LATERAL (VALUES (usual), (upper(usual::text)::text[]), (lower(usual::text)::text[])) spelled(pair)
    WHERE c.distinct_values <= 2 AND c.extremes <@ pair LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.yes_and_no IS 'the values for yes and for no of a column that is no boolean, but stands for one; else NULL';
