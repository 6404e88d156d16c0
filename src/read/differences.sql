-- What changed: in the life of one key, and in all keys between two times.
--
-- The queries are built with a pinned search_path and run with the caller's, for row security policies.

CREATE FUNCTION scd_internal.with_history(relation regclass, reader text) RETURNS scd_internal.dimensions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(scd_internal.held(relation));
BEGIN
    IF d.scd_type = 1 THEN
        RAISE EXCEPTION '% does not apply to %, which has scd_type 1', reader, relation USING ERRCODE = 'feature_not_supported',
            DETAIL = 'Its rows do not keep their earlier values.', HINT = 'scd_changes shows what was overwritten.';
    END IF;
    RETURN d;
END
$$;
COMMENT ON FUNCTION scd_internal.with_history IS 'the catalog row of a dimension, or 0A000 if it has no versions';

CREATE FUNCTION scd_internal.compared_columns(d scd_internal.dimensions) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_remove(d.business_key || d.type2 || ARRAY[d.valid_from, d.valid_to, scd_internal.derived_column(d, 'opened_by'),
                                                           scd_internal.derived_column(d, 'closed_by')], NULL)
$$;
COMMENT ON FUNCTION scd_internal.compared_columns IS 'the columns that scd_diff and scd_activity read';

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

CREATE FUNCTION scd_internal.key_history(dimension regclass, business_key jsonb, beginning timestamptz)
RETURNS TABLE (valid_from timestamptz, valid_to timestamptz, change text, changes jsonb, changed_by text, timeline text)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'scd_key_history';
COMMENT ON FUNCTION scd_internal.key_history IS 'the rows of scd_history';

CREATE FUNCTION scd_history(dimension regclass, business_key jsonb)
RETURNS TABLE (valid_from timestamptz, valid_to timestamptz, change text, changes jsonb, changed_by text, timeline text)
LANGUAGE plpgsql STABLE ROWS 10 SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.with_history(coalesce(scd_internal.history_of(dimension), dimension), 'scd_history');
BEGIN
    RETURN QUERY SELECT * FROM scd_internal.key_history(d.dimension, business_key, scd_internal.initial_time(d));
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
    PERFORM scd_internal.is_kept(d.dimension, greatest(d.versions_from, d.pruned_before),
                                 least(scd_internal.instant(from_time, d.time_zone), scd_internal.instant(to_time, d.time_zone)));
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
