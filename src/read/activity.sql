-- scd_activity: what happened to the live rows of all tracked tables.
--
-- A transaction has one time in all histories, and is known by it. The queries are built with a
-- pinned search_path and run with the caller's, for row security policies.

CREATE FUNCTION scd_internal.transaction_name(at timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_char(at AT TIME ZONE 'UTC', 'YYYYMMDD-HH24MISS-US');
COMMENT ON FUNCTION scd_internal.transaction_name IS 'the name of the transaction whose versions have this time';

CREATE FUNCTION scd_internal.tracked(live regclass) RETURNS scd_internal.dimensions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    PERFORM scd_internal.require_argument('live', live IS NOT NULL);
    SELECT * INTO d FROM scd_internal.dimensions WHERE live IN (live_table, dimension) AND live_table IS NOT NULL;
    IF NOT FOUND THEN
        RAISE EXCEPTION '% is not tracked', live USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'scd_track gives it a history.';
    END IF;
    RETURN scd_internal.registered(scd_internal.held(d.dimension));
END
$$;
COMMENT ON FUNCTION scd_internal.tracked IS 'the catalog row of the history of a table, or 55000';

CREATE FUNCTION scd_internal.key_match(d scd_internal.dimensions, one text, other text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(scd_internal.equality(format('%s.%I::%s', one, name, t.name_sql), format('%s.%I::%s', other, name, t.name_sql), t.base), ' AND ')
    FROM unnest(d.business_key) name, scd_internal.value_type_in(d.dimension, name) t
$$;
COMMENT ON FUNCTION scd_internal.key_match IS 'SQL that is true if two rows, each given as SQL, have one key';

-- The stored value is compared first, which an index can serve. Rows that were there when tracking
-- began did not happen, and nor did a start whose predecessor was pruned.
CREATE FUNCTION scd_internal.event_test(d scd_internal.dimensions, is_start boolean, since timestamptz, until timestamptz, actor text)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
    SELECT concat_ws(' AND ',
        format('%s OPERATOR(pg_catalog.<>) %L', at, scd_internal.initial_time(d)),
        stored || ' OPERATOR(pg_catalog.>=) ' || CASE WHEN is_start OR since IS NULL THEN lowest ELSE scd_internal.stored_end_of(d, lowest) END,
        stored || ' OPERATOR(pg_catalog.<=) ' || CASE WHEN until IS NOT NULL THEN scd_internal.period_literal(d, until) END,
        at || ' OPERATOR(pg_catalog.>=) ' || quote_literal(since), at || ' OPERATOR(pg_catalog.<) ' || quote_literal(until),
        at || ' OPERATOR(pg_catalog.>) ' || quote_literal(d.versions_from),
        coalesce(scd_internal.column_sql(scd_internal.derived_column(d, kind), alias), 'NULL::pg_catalog.text')
            || ' OPERATOR(pg_catalog.=) ' || quote_literal(actor))
    FROM (VALUES (true, 'later', 'opened_by', scd_internal.column_sql(d.valid_from, 'later'), scd_internal.period_start(d, 'later')),
                 (false, 'earlier', 'closed_by', scd_internal.column_sql(d.valid_to, 'earlier'), scd_internal.period_end(d, 'earlier'))
         ) side(starts, alias, kind, stored, at),
         LATERAL (SELECT CASE WHEN since IS NOT NULL THEN scd_internal.period_literal(d, since) END) bound(lowest)
    WHERE starts = is_start
$$;
COMMENT ON FUNCTION scd_internal.event_test IS 'SQL that is true if the version "later" started, or "earlier" ended, in a period and by an actor';

-- Each version that started, with its predecessor; and each that ended without a successor.
CREATE FUNCTION scd_internal.steps_query(d scd_internal.dimensions, output text, columns text, since timestamptz, until timestamptz, actor text)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $body$
    SELECT format($query$
        SELECT %2$s FROM %1$s later
        LEFT JOIN LATERAL (SELECT %3$s FROM %1$s earlier WHERE %4$s AND earlier.%5$I OPERATOR(pg_catalog.<) later.%5$I
                           ORDER BY earlier.%5$I DESC LIMIT 1) earlier ON %6$s OPERATOR(pg_catalog.=) later.%5$I
        WHERE %7$s
        UNION ALL
        SELECT %2$s FROM %1$s earlier
        LEFT JOIN LATERAL (SELECT %3$s FROM %1$s later WHERE %4$s AND later.%5$I OPERATOR(pg_catalog.>) earlier.%5$I
                           ORDER BY later.%5$I LIMIT 1) later ON %6$s OPERATOR(pg_catalog.=) later.%5$I
        WHERE %8$s AND later.%5$I IS NULL
        $query$,
        d.dimension, output, columns, scd_internal.key_match(d, 'earlier', 'later'), d.valid_from,
        format('CASE WHEN NOT %s THEN %s END', scd_internal.open_test(d, 'earlier'),
               scd_internal.exclusive_end_of(d, scd_internal.column_sql(d.valid_to, 'earlier'))),
        scd_internal.event_test(d, true, since, until, actor), scd_internal.event_test(d, false, since, until, actor))
$body$;
COMMENT ON FUNCTION scd_internal.steps_query IS 'a query for expressions over the versions "earlier" and "later" of each change in a period';

CREATE FUNCTION scd_internal.change_sql(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('CASE WHEN earlier.%I IS NULL THEN ''added'' WHEN later.%1$I IS NULL THEN ''removed'' ELSE ''changed'' END', d.valid_from)
$$;
COMMENT ON FUNCTION scd_internal.change_sql IS 'SQL for what became of a key between the rows "earlier" and "later"';

-- Only the versions that were open then may have been given its values.
CREATE FUNCTION scd_internal.lacking_sql(d scd_internal.dimensions, at text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('pg_catalog.array_remove(ARRAY[%s]::pg_catalog.text[], NULL)', string_agg(format(
        'CASE WHEN %s OPERATOR(pg_catalog.<=) %L AND earlier.%3$I IS NOT DISTINCT FROM NULL THEN %3$L END', at, value, key), ', '))
    FROM jsonb_each_text(d.live_since) WHERE key = ANY (d.type2)
$$;
COMMENT ON FUNCTION scd_internal.lacking_sql IS 'SQL for the names of the columns that the row "earlier" lacks, since they were not yet recorded at a time';

CREATE FUNCTION scd_internal.lost_sql(d scd_internal.dimensions, at text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('pg_catalog.array_remove(ARRAY[%s]::pg_catalog.text[], NULL)', string_agg(format(
        'CASE WHEN %s OPERATOR(pg_catalog.>) %L AND later.%3$I IS NOT DISTINCT FROM NULL THEN %3$L END', at, value, key), ', '))
    FROM jsonb_each_text(d.live_until) WHERE key = ANY (d.type2) AND key <> ALL (d.live_columns || d.live_masked)
$$;
COMMENT ON FUNCTION scd_internal.lost_sql IS 'SQL for the names of the columns that the row "later" lacks, since they were no longer recorded at a time';

CREATE FUNCTION scd_internal.read_comments(history regclass, times timestamptz[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    comments jsonb;
BEGIN
    EXECUTE format($$SELECT jsonb_object_agg(scd_internal.transaction_name(changed_at), details -> 'comment')
                     FROM %s WHERE changed_at = ANY ($1) AND details ? 'comment'$$, (scd_internal.registered(history)).log_table)
        INTO comments USING times;
    RETURN comments;
END
$body$;
COMMENT ON FUNCTION scd_internal.read_comments IS 'the comments in the log at these times, by transaction; only the owner can run it';

CREATE FUNCTION scd_internal.comments(history regclass, times timestamptz[]) RETURNS jsonb
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'scd_comments';
COMMENT ON FUNCTION scd_internal.comments IS 'read_comments for whoever may call scd_log';

CREATE FUNCTION scd_internal.table_activity_query(d scd_internal.dimensions, since timestamptz, until timestamptz, actor text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    readable text[] := ARRAY(SELECT name FROM scd_internal.columns(d.dimension) WHERE has_column_privilege(d.dimension, number, 'SELECT'));
    at text := format('coalesce(%s, %s)', scd_internal.period_start(d, 'later'), scd_internal.period_end(d, 'earlier'));
BEGIN
    d.type2 := ARRAY(SELECT name FROM unnest(d.type2) name WHERE name = ANY (readable));
    d.derived := coalesce((SELECT jsonb_object_agg(key, value) FROM jsonb_each(d.derived) WHERE key = ANY (readable)), '{}');
    RETURN format($query$(
        WITH step(at, actor, business_key, change, changes) AS MATERIALIZED (%s)
        SELECT scd_internal.transaction_name(at), at, actor, (SELECT %s) OPERATOR(pg_catalog.->>) scd_internal.transaction_name(at),
               %L::pg_catalog.regclass, business_key, change, changes
        FROM step)$query$,
        scd_internal.steps_query(d, format(
            '%s, CASE WHEN later.%I IS NULL THEN %s ELSE %s END::pg_catalog.text COLLATE "default", %s, %s, %s',
            at, d.valid_from,
            coalesce(scd_internal.column_sql(scd_internal.derived_column(d, 'closed_by'), 'earlier'), 'NULL'),
            coalesce(scd_internal.column_sql(scd_internal.derived_column(d, 'opened_by'), 'later'), 'NULL'),
            (SELECT format('pg_catalog.jsonb_build_object(%s)', string_agg(format('%L, coalesce(later.%1$I, earlier.%1$I)', name), ', '))
             FROM unnest(d.business_key) name),
            scd_internal.change_sql(d),
            concat_ws(' OPERATOR(pg_catalog.-) ', scd_internal.changes_sql(d), scd_internal.lacking_sql(d, at), scd_internal.lost_sql(d, at))),
            scd_internal.quoted(scd_internal.compared_columns(d)), since, until, actor),
        CASE WHEN has_table_privilege(d.dimension, 'SELECT') AND NOT row_security_active(d.dimension)
             THEN format('scd_internal.comments(%L, ARRAY(SELECT DISTINCT at FROM step))', d.dimension) ELSE 'NULL::pg_catalog.jsonb' END,
        d.live_table);
END
$body$;
COMMENT ON FUNCTION scd_internal.table_activity_query IS 'the part of scd_activity for one history, with the columns that the caller can read';

CREATE FUNCTION scd_internal.activity_query(since timestamptz, until timestamptz, live regclass, actor text) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(scd_internal.table_activity_query(scd_internal.tracked(relation), since, until, actor), ' UNION ALL ') || ' ORDER BY 2, 5, 6'
    FROM (SELECT live WHERE live IS NOT NULL
          UNION ALL
          SELECT live_table FROM scd_internal.dimensions JOIN pg_class ON oid = dimension
          WHERE live IS NULL AND live_table IS NOT NULL AND has_schema_privilege(relnamespace, 'USAGE')
            AND (SELECT bool_and(has_column_privilege(dimension, name, 'SELECT')) FROM unnest(business_key || valid_from || valid_to) name)
         ) readable(relation)
$$;
COMMENT ON FUNCTION scd_internal.activity_query IS 'the query of scd_activity; NULL if the caller can read no history';

-- In PL/pgSQL, an argument and a result column cannot share a name.
CREATE FUNCTION scd_internal.scan_activity(timestamptz, timestamptz, regclass, text)
RETURNS TABLE (transaction text, at timestamptz, actor text, comment text, live regclass, business_key jsonb, change text, changes jsonb)
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    query pg_catalog.text := scd_internal.activity_query($1, $2, $3, $4);
BEGIN
    IF query IS NOT NULL THEN
        RETURN QUERY EXECUTE query;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.scan_activity IS 'the body of scd_activity';

CREATE FUNCTION scd_activity(since timestamptz = NULL, until timestamptz = NULL, live regclass = NULL, actor text = NULL)
RETURNS TABLE (transaction text, at timestamptz, actor text, comment text, live regclass, business_key jsonb, change text, changes jsonb)
LANGUAGE sql STABLE AS 'SELECT * FROM scd_internal.scan_activity($1, $2, $3, $4)';
COMMENT ON FUNCTION scd_activity IS 'what happened to the rows of tracked tables: one row for each key and transaction, oldest first';
