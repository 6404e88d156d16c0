-- What changed: in the life of one key, and in all keys between two times.
--
-- The queries are built with a pinned search_path and run with the caller's, for row security policies.

CREATE FUNCTION scd_internal.with_history(relation regclass, reader text) RETURNS scd_internal.dimensions
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('0A000', format('%s does not apply to %s, which has scd_type 1', reader, relation),
                             'Its rows do not keep their earlier values.', 'scd_changes shows what was overwritten.')
    FROM scd_internal.registered(scd_internal.held(relation)) d WHERE d.scd_type = 1;
    SELECT scd_internal.registered(relation);
$$;
COMMENT ON FUNCTION scd_internal.with_history IS 'the catalog row of a dimension, or 0A000 if it has no versions';

CREATE FUNCTION scd_internal.compared_columns(d scd_internal.dimensions) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_remove(d.business_key || d.type2 || ARRAY[d.valid_from, d.valid_to, scd_internal.derived_column(d, 'opened_by'),
                                                           scd_internal.derived_column(d, 'closed_by')], NULL)
$$;
COMMENT ON FUNCTION scd_internal.compared_columns IS 'the columns that scd_history and scd_diff read';

CREATE FUNCTION scd_internal.changes_sql(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        '(SELECT coalesce(pg_catalog.jsonb_object_agg(name, pg_catalog.jsonb_build_object(''old'', was, ''new'', became)), ''{}'') FROM (VALUES '
        || string_agg(format('(%L, pg_catalog.to_jsonb(%s), pg_catalog.to_jsonb(%s), scd_internal.is_unchanged(%2$s, %3$s))', name, was, became), ', ')
        || ') c(name, was, became, is_same) WHERE NOT is_same)',
        '''{}''::pg_catalog.jsonb')
    FROM scd_internal.columns(d.dimension), scd_internal.column_sql(name, 'earlier') was, scd_internal.column_sql(name, 'later') became
    WHERE name = ANY (d.type2)
$$;
COMMENT ON FUNCTION scd_internal.changes_sql IS 'SQL for the type 2 columns in which the rows "earlier" and "later" differ, as JSON';

CREATE FUNCTION scd_internal.key_test(d scd_internal.dimensions, business_key jsonb) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(scd_internal.equality(format('%I::%s', name, t.name_sql), format('%L::%s', value, t.name_sql), t.base), ' AND ')
    FROM unnest(d.business_key, scd_internal.given_key(d.dimension, key_test.business_key)) k(name, value),
         scd_internal.value_type_in(d.dimension, name) t
$$;
COMMENT ON FUNCTION scd_internal.key_test IS 'SQL, which an index can serve, that is true for the rows of a key';

-- Each instant gets a place of its own, and the width that is left is shared out by time. A start
-- that only means "from the beginning" would squeeze all else into a corner, so it takes no share.
CREATE FUNCTION scd_internal.places(instants timestamptz[], beginning timestamptz) RETURNS integer[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH instant AS (
        SELECT n, CASE WHEN isfinite(at) AND at <> beginning THEN extract(epoch FROM at) END AS seconds,
               least(cardinality(instants), 30) AS reserved
        FROM unnest(instants) WITH ORDINALITY u(at, n))
    SELECT ARRAY(
        SELECT (n - 1) * reserved / cardinality(instants)
               + coalesce(round((30 - reserved) * (max(seconds) OVER (ORDER BY n) - min(seconds) OVER ())
                                / nullif(max(seconds) OVER () - min(seconds) OVER (), 0)), 0)::integer
        FROM instant ORDER BY n)::integer[]
$$;
COMMENT ON FUNCTION scd_internal.places IS 'where ascending times lie on a scale that is 30 characters wide';

CREATE FUNCTION scd_internal.bar(start integer, stop integer, is_absent boolean) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN repeat(' ', start) || repeat(CASE WHEN is_absent THEN '.' ELSE '=' END, greatest(coalesce(stop, start + 3) - start, 1))
       || CASE WHEN stop IS NULL THEN '>' ELSE '' END;
COMMENT ON FUNCTION scd_internal.bar IS 'a period, drawn between two places; without a stop it is open';

-- Each version is joined to the one that starts where it ends. An end without such a start is an absence.
-- The joins are FULL, which no estimate can turn into a nested loop.
CREATE FUNCTION scd_internal.history_query(relation regclass, business_key jsonb) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $body$
DECLARE
    d scd_internal.dimensions := scd_internal.with_history(coalesce(scd_internal.history_of(relation), relation), 'scd_history');
BEGIN
    RETURN format($query$
        WITH version AS MATERIALIZED (SELECT %2$s FROM %1$s WHERE %3$s),
        step(starts, ends, change, changes, changed_by) AS (
            SELECT coalesce(%4$s, %7$s), %5$s,
                   CASE WHEN %6$s IS NULL THEN 'added' WHEN %4$s IS NULL THEN 'removed' ELSE 'changed' END, %8$s,
                   CASE WHEN %4$s IS NULL THEN %10$s ELSE %9$s END
            FROM (SELECT * FROM version earlier WHERE %7$s IS NOT NULL) earlier
            FULL JOIN version later ON %7$s OPERATOR(pg_catalog.=) %4$s),
        scale(place, n) AS (
            SELECT * FROM pg_catalog.unnest(scd_internal.places(ARRAY(SELECT starts FROM step ORDER BY 1), %11$L)) WITH ORDINALITY)
        SELECT starts, coalesce(ends, pg_catalog.lead(starts) OVER life), change, changes, changed_by,
               scd_internal.bar(place, pg_catalog.lead(place) OVER life, change OPERATOR(pg_catalog.=) 'removed')
        FROM (SELECT *, pg_catalog.row_number() OVER (ORDER BY starts) AS n FROM step) numbered
        FULL JOIN scale ON numbered.n OPERATOR(pg_catalog.=) scale.n WINDOW life AS (ORDER BY starts) ORDER BY starts
        $query$,
        d.dimension, scd_internal.quoted(scd_internal.compared_columns(d)), scd_internal.key_test(d, business_key),
        scd_internal.period_start(d, 'later'), scd_internal.period_end(d, 'later'),
        scd_internal.period_start(d, 'earlier'), scd_internal.period_end(d, 'earlier'), scd_internal.changes_sql(d),
        coalesce(scd_internal.column_sql(scd_internal.derived_column(d, 'opened_by'), 'later'), 'NULL') || '::pg_catalog.text COLLATE "default"',
        coalesce(scd_internal.column_sql(scd_internal.derived_column(d, 'closed_by'), 'earlier'), 'NULL') || '::pg_catalog.text COLLATE "default"',
        scd_internal.initial_time(d));
END
$body$;
COMMENT ON FUNCTION scd_internal.history_query IS 'the query of scd_history';

CREATE FUNCTION scd_history(dimension regclass, business_key jsonb)
RETURNS TABLE (valid_from timestamptz, valid_to timestamptz, change text, changes jsonb, changed_by text, timeline text)
LANGUAGE plpgsql STABLE ROWS 10 SET datestyle = 'ISO' AS $$
BEGIN
    RETURN QUERY EXECUTE scd_internal.history_query(dimension, business_key);
END
$$;
COMMENT ON FUNCTION scd_history IS 'the life of one key, such as ''{"customer_id": 7}'': each version and absence, what changed, and a picture';

-- A version that is valid at both times shows no difference, so neither side reads it.
CREATE FUNCTION scd_internal.diff_query(relation regclass, from_time scd_time, to_time scd_time) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    d scd_internal.dimensions := scd_internal.with_history(coalesce(scd_internal.history_of(relation), relation), 'scd_diff');
BEGIN
    PERFORM scd_internal.require_argument('from_time', from_time IS NOT NULL);
    PERFORM scd_internal.is_kept(d.dimension, d.versions_from, least(scd_internal.instant(from_time, d.time_zone), scd_internal.instant(to_time, d.time_zone)));
    RETURN (SELECT format($query$
        WITH earlier AS %9$s (SELECT %2$s FROM %1$s WHERE %3$s AND NOT %4$s), later AS %9$s (SELECT %2$s FROM %1$s WHERE %4$s AND NOT %3$s)
        SELECT * FROM (
            SELECT pg_catalog.jsonb_build_object(%5$s), %7$s, %8$s FROM earlier FULL JOIN later ON %6$s OFFSET 0) difference(key, change, changes)
        WHERE change OPERATOR(pg_catalog.<>) 'changed' OR changes OPERATOR(pg_catalog.<>) '{}'
        $query$,
        d.dimension, scd_internal.quoted(scd_internal.compared_columns(d)), scd_internal.valid_at_test(d, scd_internal.instant_sql(d, '$1')),
        scd_internal.valid_at_test(d, CASE WHEN to_time IS NULL THEN scd_internal.present_sql() ELSE scd_internal.instant_sql(d, '$2') END),
        string_agg(format('%L, coalesce(later.%1$I, earlier.%1$I)', name), ', '),
        string_agg(scd_internal.equality(format('earlier.%I::%s', name, t.name_sql), format('later.%I::%s', name, t.name_sql), t.base), ' AND '),
        scd_internal.change_sql(d), scd_internal.changes_sql(d),
        CASE WHEN d.shard_tables IS NOT NULL THEN 'MATERIALIZED' END)
        FROM unnest(d.business_key) name, scd_internal.value_type_in(d.dimension, name) t);
END
$body$;
COMMENT ON FUNCTION scd_internal.diff_query IS 'the query of scd_diff, between the times $1 and $2';

CREATE FUNCTION scd_diff(dimension regclass, from_time scd_time, to_time scd_time = NULL)
RETURNS TABLE (business_key jsonb, change text, changes jsonb)
LANGUAGE plpgsql STABLE SET jit = off SET datestyle = 'ISO' AS $$
BEGIN
    RETURN QUERY EXECUTE scd_internal.diff_query(dimension, from_time, to_time) USING from_time, to_time;
END
$$;
COMMENT ON FUNCTION scd_diff IS 'the keys that were added, changed or removed between two times; without to_time, up to now';
