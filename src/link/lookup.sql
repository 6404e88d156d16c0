-- The SQL that finds a fact's version. Loading and restating share it, so they cannot disagree.
--
-- It runs on the caller's search_path, beside the user's query and triggers, so every name in it is qualified.

CREATE FUNCTION scd_internal.no_version(key_type anyelement, fact regclass, dimension regclass, key_columns text,
                                        key_values text, at timestamptz) RETURNS anyelement
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'a row of % has no version in %', fact, dimension
        USING ERRCODE = 'foreign_key_violation',
              DETAIL = format('Key (%s)=%s has no version%s.', key_columns, key_values, ' at ' || at),
              HINT = 'Load the dimension first, or link with missing => ''null'' or ''infer''.';
END
$$;
COMMENT ON FUNCTION scd_internal.no_version IS 'raises 23503 for a fact whose version is missing';

CREATE FUNCTION scd_internal.same_key_sql(link scd_internal.links, d scd_internal.dimensions, alias text, keys text[])
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(CASE WHEN scd_internal.compare_alike(theirs.base, 'bigint')
                           THEN format('%s OPERATOR(pg_catalog.=) %s', s.dimension_sql, s.fact_sql)
                           ELSE scd_internal.equality(s.dimension_sql, s.fact_sql, theirs.base) END, ' AND ')
    FROM unnest(d.business_key, link.business_key, keys) k(dimension_column, fact_column, value_sql),
         scd_internal.value_type_in(link.dimension, k.dimension_column) theirs,
         scd_internal.value_type_in(link.fact, k.fact_column) ours,
         LATERAL (SELECT format('%I.%I', alias, k.dimension_column),
                         format('(%s%s%s)', k.value_sql,
                                CASE WHEN NOT scd_internal.compare_alike(ours.base, theirs.base)
                                     THEN '::' || theirs.name_sql END,
                                ' COLLATE ' || theirs.collation_sql)) s(dimension_sql, fact_sql)
$$;
COMMENT ON FUNCTION scd_internal.same_key_sql IS
    'SQL that compares a fact''s business key with a dimension row''s, by the dimension''s rules';

CREATE FUNCTION scd_internal.date_of_key(key bigint) RETURNS date
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_date_of_key';
COMMENT ON FUNCTION scd_internal.date_of_key IS 'the date for an integer such as 20240229; NULL for one that is not positive';

CREATE FUNCTION scd_internal.fact_time_sql(link scd_internal.links, d scd_internal.dimensions, at_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN base = 'timestamptz'::regtype THEN at_sql
                WHEN category = 'N' THEN scd_internal.at_zone_sql(format('scd_internal.date_of_key(%s)::timestamp', at_sql), d.time_zone)
                ELSE scd_internal.at_zone_sql(at_sql || '::timestamp', d.time_zone) END
    FROM scd_internal.value_type_in(link.fact, link.at) WHERE d.scd_type = 2 AND link.at IS NOT NULL
$$;
COMMENT ON FUNCTION scd_internal.fact_time_sql IS 'SQL for the time of a fact as a timestamptz; NULL if the link needs no time';

-- Without statistics the planner may join by time alone, and with a long history a hash join crawls.
CREATE FUNCTION scd_internal.joins_well(d scd_internal.dimensions) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(min(coalesce(s.most_common_freqs[1], 0) * c.reltuples) <= 200, false)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
         JOIN pg_stats s ON s.schemaname = n.nspname AND s.tablename = c.relname
    WHERE c.oid = d.dimension AND s.attname = ANY (d.business_key)
$$;
COMMENT ON FUNCTION scd_internal.joins_well IS 'whether there are statistics, and they show no key with very many versions';

-- As a join, for many facts:
--     LEFT JOIN dim d ON d.k = f.k AND d.valid_from <= f.at AND (open OR f.at < d.valid_to)
-- As a probe of the index on (k, valid_from), for few facts or where a join could be slow:
--     (SELECT CASE WHEN open OR f.at < d.valid_to THEN d.scd_key END FROM dim d
--      WHERE d.k = f.k AND d.valid_from <= f.at ORDER BY d.valid_from DESC LIMIT 1)
--
-- keys and at_sql have the types of the fact's columns. found_sql is NULL for a missing version, and
-- expected_sql is the missing_key then. stored_sql is the same, but raises the error that the link asks for.
CREATE FUNCTION scd_internal.lookup_sql(link scd_internal.links, alias text, keys text[], at_sql text,
                                        few_facts boolean, is_new boolean = false, is_new_sql text = NULL,
                                        OUT join_sql text, OUT found_sql text, OUT expected_sql text, OUT stored_sql text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.linked_dimension(link);
    versions text := format('%s %I', link.dimension, alias);
    same_key text := scd_internal.same_key_sql(link, d, alias, keys);
    surrogate text := format('%I.%I', alias, d.surrogate_key);
    by_start text := ' ORDER BY ' || scd_internal.column_sql(d.valid_from, alias);
    in_force text := 'true';
    started text;
    first_sql text;
    -- Citus can probe only for a source that is co-located, but can join any.
    must_join boolean := is_new AND d.shard_tables IS NOT NULL;
BEGIN
    d.versions_from := greatest(d.versions_from, d.pruned_before);
    at_sql := coalesce(scd_internal.fact_time_sql(link, d, at_sql), at_sql, scd_internal.present_sql());
    IF d.scd_type = 2 THEN
        started := scd_internal.started_test(d, at_sql, alias);
        in_force := scd_internal.lasting_test(d, at_sql, alias);
    END IF;

    IF NOT must_join AND (few_facts OR NOT scd_internal.joins_well(d)) THEN
        found_sql := format('(SELECT CASE WHEN %s THEN %s END FROM %s WHERE %s%s%s LIMIT 1)',
                            in_force, surrogate, versions, same_key, ' AND ' || started, by_start || ' DESC');
    ELSE
        join_sql := format(' LEFT JOIN %s ON %s%s AND %s', versions, same_key, ' AND ' || started, in_force);
        found_sql := surrogate;
    END IF;
    IF d.scd_type = 2 AND link.early = 'first' AND must_join THEN
        alias := alias || '_first';
        join_sql := format('%1$s LEFT JOIN (SELECT DISTINCT ON (%2$s) %2$s, %3$I, %4$I FROM %5$s ORDER BY %2$s, %3$I) %6$I ON %7$s AND NOT %8$s',
                           join_sql, scd_internal.quoted(d.business_key), d.valid_from, d.surrogate_key, link.dimension, alias,
                           scd_internal.same_key_sql(link, d, alias, keys), scd_internal.started_test(d, at_sql, alias));
        found_sql := format('COALESCE(%s, %I.%I)', found_sql, alias, d.surrogate_key);
    ELSIF d.scd_type = 2 AND link.early = 'first' THEN
        first_sql := format('(SELECT CASE WHEN NOT %s THEN %s END FROM %s WHERE %s%s LIMIT 1)', started, surrogate, versions, same_key, by_start);
        -- A new fact that finds no version may belong to one that was pruned.
        IF (is_new OR is_new_sql IS NOT NULL) AND d.versions_from IS NOT NULL THEN
            first_sql := format('CASE WHEN NOT (ROW(%s) IS NOT NULL AND %s) THEN %s WHEN scd_internal.is_kept(%L, %L, %s) THEN %3$s END',
                                array_to_string(keys, ', '), coalesce(is_new_sql, 'true'), first_sql, link.dimension, d.versions_from, at_sql);
        END IF;
        found_sql := format('COALESCE(%s, %s)', found_sql, first_sql);
    END IF;

    stored_sql := found_sql;
    IF link.missing = 'error' THEN
        -- As with a foreign key, a NULL business key refers to nothing.
        stored_sql := format('COALESCE(%s, CASE WHEN ROW(%s) IS NOT NULL THEN '
                             'scd_internal.no_version(NULL::%s, %L, %L, %L, ROW(%2$s)::pg_catalog.text, %7$s) END)',
                             found_sql, array_to_string(keys, ', '),
                             (scd_internal.value_type_in(link.dimension, d.surrogate_key)).name_sql,
                             link.fact, link.dimension, scd_internal.quoted(link.business_key),
                             CASE WHEN d.scd_type = 2 AND at_sql <> scd_internal.present_sql() THEN at_sql ELSE 'NULL' END);
    END IF;
    expected_sql := found_sql;
    IF link.missing_key IS NOT NULL THEN
        expected_sql := format('COALESCE(%s, %L)', found_sql, link.missing_key);
        stored_sql := format('COALESCE(%s, %L)', stored_sql, link.missing_key);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.lookup_sql IS 'SQL that finds the surrogate key of a fact''s version';
