-- Reading a dimension as it was at some time.

CREATE FUNCTION scd_internal.dimension_of_type(row_type regtype) RETURNS scd_internal.dimensions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation regclass := (SELECT nullif(typrelid, 0) FROM pg_type WHERE oid = row_type);
BEGIN
    IF relation IS NULL THEN
        RAISE EXCEPTION 'type % is not the row type of a dimension', row_type USING ERRCODE = 'wrong_object_type',
            HINT = 'Name the dimension by a cast, as in scd_as_of(NULL::dim_customer, now()).';
    END IF;
    RETURN scd_internal.registered(scd_internal.held(coalesce(scd_internal.history_of(relation), relation)));
END
$$;
COMMENT ON FUNCTION scd_internal.dimension_of_type IS 'the catalog row of the dimension that has this row type, or whose live table has';

-- Only a null reaches it, but the planner would charge its cost for every row.
CREATE FUNCTION scd_internal.require_time(at timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF at IS NULL THEN
        RAISE EXCEPTION 'argument "at" must not be null' USING ERRCODE = 'null_value_not_allowed';
    END IF;
    RETURN at;
END
$$;
COMMENT ON FUNCTION scd_internal.require_time IS 'its argument, or 22004 for a null';

-- As a condition on the versions, the limit would go untested for a key that has none left. So it has a branch of its
-- own, which gives no row, comes first, and takes no condition of the caller's. The other branch must have no WHERE,
-- or a join could not use the table's indexes. It reads no more columns than the caller needs a right to.
CREATE FUNCTION scd_internal.kept_versions_query(d scd_internal.dimensions, columns text, at_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
    SELECT format('SELECT %s FROM %s scd_version WHERE %s', columns, CASE WHEN bound IS NULL THEN d.dimension::text ELSE format(
               '(SELECT %s FROM (SELECT (NULL::%s).* WHERE NOT scd_internal.is_kept(%2$L, %L, %s) OFFSET 0) gone UNION ALL SELECT %1$s FROM %2$s)',
               CASE columns WHEN '*' THEN '*' ELSE scd_internal.quoted(d.live_columns || d.valid_from || d.valid_to) END, d.dimension, bound, at_sql) END,
           scd_internal.valid_at_test(d, at_sql))
    FROM scd_internal.lasting_bound(d.keep_versions, d.versions_from, d.pruned_before) bound
$$;
COMMENT ON FUNCTION scd_internal.kept_versions_query IS 'a query for the versions that are valid at a time, which refuses one whose versions were dropped';

-- A field of a null row has the column's type, and escapes the checks of a domain.
CREATE FUNCTION scd_internal.version_as(d scd_internal.dimensions, row_type regtype) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(string_agg(CASE WHEN name = ANY (d.live_columns) THEN format('%I::%s', name, format_type(c.type, c.typmod))
                                    ELSE format('(NULL::%s).%I', row_type, name) END, ', ' ORDER BY number), '*')
    FROM pg_class, scd_internal.columns(oid) c WHERE oid = d.live_table AND reltype = row_type
$$;
COMMENT ON FUNCTION scd_internal.version_as IS 'the select list that gives a version the row type of its dimension, or of the live table';

CREATE FUNCTION scd_internal.as_of_query(row_type regtype) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE scd_type WHEN 1 THEN format('SELECT %s FROM %s WHERE %s IS NOT NULL', columns, dimension, at_sql)
                         ELSE scd_internal.kept_versions_query(d, columns, at_sql) END
    FROM scd_internal.dimension_of_type(row_type) d, scd_internal.version_as(d, row_type) columns,
         format('coalesce(%s, scd_internal.require_time(%1$s))', scd_internal.instant_sql(d, '$2')) at_sql
$$;
COMMENT ON FUNCTION scd_internal.as_of_query IS 'the query for the versions that are valid at $2';

-- Citus decides whether a query is its own before the planner inlines anything.
CREATE FUNCTION scd_internal.inlined_as_of_query(row_type regtype) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.as_of_query(row_type) WHERE (scd_internal.dimension_of_type(row_type)).shard_tables IS NULL
$$;
COMMENT ON FUNCTION scd_internal.inlined_as_of_query IS 'as_of_query, or NULL for a distributed dimension';

-- Not pinned, because row security policies run in the query.
CREATE FUNCTION scd_internal.scan_as_of(dimension anyelement, at scd_time) RETURNS SETOF anyelement
LANGUAGE plpgsql STABLE SET datestyle = 'ISO' AS $$
BEGIN
    RETURN QUERY EXECUTE scd_internal.as_of_query(pg_catalog.pg_typeof(dimension)) USING dimension, at;
END
$$;
COMMENT ON FUNCTION scd_internal.scan_as_of IS 'scd_as_of where it is not inlined';

CREATE FUNCTION scd_internal.as_of_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_as_of_support';
COMMENT ON FUNCTION scd_internal.as_of_support IS 'lets the planner see the query on the table in place of scd_as_of';

-- inline.c knows this body by its exact text.
CREATE FUNCTION scd_as_of(dimension anyelement, at scd_time) RETURNS SETOF anyelement
LANGUAGE sql STABLE PARALLEL RESTRICTED SUPPORT scd_internal.as_of_support
AS 'SELECT * FROM scd_internal.scan_as_of($1, $2)';
COMMENT ON FUNCTION scd_as_of IS 'the versions that were valid at a time, as in scd_as_of(NULL::dim_customer, ''2024-01-01'')';

CREATE FUNCTION scd_internal.known_rows(dimension anyelement, known_at timestamptz, business_key jsonb) RETURNS SETOF anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_known_rows';
COMMENT ON FUNCTION scd_internal.known_rows IS 'the rows that a dimension held at a time, of one key or of all';

CREATE FUNCTION scd_as_known(dimension anyelement, at scd_time, known_at scd_time, business_key jsonb = NULL)
RETURNS SETOF anyelement
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.dimension_of_type(pg_typeof(dimension));
BEGIN
    PERFORM scd_internal.require_argument('at', at IS NOT NULL), scd_internal.require_argument('known_at', known_at IS NOT NULL);
    -- The audit has the versions that scd_prune removed, but no TRUNCATE gives it those that expired.
    PERFORM scd_internal.refuse_gone_versions(d.dimension, d.versions_from) WHERE scd_internal.instant(at, d.time_zone) < d.versions_from;
    RETURN QUERY EXECUTE format('SELECT %s FROM scd_internal.known_rows(%s, $3, $4) WHERE %s', scd_internal.version_as(d, pg_typeof(dimension)),
                                CASE WHEN d.live_table IS NULL THEN '$1' ELSE 'NULL::' || d.dimension::text END, scd_internal.valid_at_test(d, '$2'))
        USING dimension, scd_internal.instant(at, d.time_zone), scd_internal.instant(known_at, d.time_zone), business_key;
END
$$;
COMMENT ON FUNCTION scd_as_known IS 'the versions that were valid at one time, as the table held them at another';
