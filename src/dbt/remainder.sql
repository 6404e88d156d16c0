-- Sparing the join in changes.sql the rows that are as stored.
--
-- A source row that has the very bytes of an open row, in the key and in all that the strategy reads,
-- is a change only if that open row would be a change to itself. If not, both can be left out. The
-- last versions of the remaining keys are then looked up, so a repeated key still meets its open row.

-- The stored query gives the compared columns, keys first, and whether its row must remain anyway.
-- The result has the columns of the source, and a last one that is false for a stored row.
CREATE FUNCTION scd_internal.dbt_remainder(source_query text, stored_query text, compared smallint[], key_count integer) RETURNS SETOF record
    LANGUAGE c STRICT SET synchronize_seqscans = off AS 'MODULE_PATHNAME', 'scd_dbt_remainder';
COMMENT ON FUNCTION scd_internal.dbt_remainder IS 'the rows of two queries, without the pairs that are identical in the compared columns';

-- Under a key expression, one source row may meet several open rows.
CREATE FUNCTION scd_internal.dbt_can_narrow(c scd_internal.dbt_config) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.strategy IN ('timestamp', 'check') AND NOT c.scd ?| '{late,corrections}' AND bool_and(expression ~ E'^(\\w+|"[^"]+")$')
    FROM unnest(c.unique_key || CASE c.strategy WHEN 'timestamp' THEN c.updated_at END) expression
$$;
COMMENT ON FUNCTION scd_internal.dbt_can_narrow IS 'whether a config lets unchanged rows be dropped before the join';

-- The condition that dbt writes for check_cols is false for any row and itself, and costly to ask.
CREATE FUNCTION scd_internal.dbt_self_test(c scd_internal.dbt_config, read text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN c.strategy = 'check' AND condition = (SELECT '(' || string_agg(term, 'or' ORDER BY strpos(condition, term)) || ')'
        FROM unnest(read) name,
             regexp_replace(format('%1$s != %2$s or (((%1$s is null) and not (%2$s is null)) or ((not %1$s is null) and (%2$s is null)))',
                                   format('snapshotted_data."%s"', name), format('source_data."%s"', name)), E'\\s', '', 'g') term)
                THEN 'false' ELSE scd_internal.dbt_changed_test(c) END
    FROM regexp_replace(c.row_changed, E'\\s', '', 'g') condition
$$;
COMMENT ON FUNCTION scd_internal.dbt_self_test IS 'SQL that is true for an open row that the strategy would take for a change to itself';

CREATE FUNCTION scd_internal.dbt_narrowed_query(d scd_internal.dimensions, query text, c scd_internal.dbt_config, shape regclass, read text[])
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH source AS (SELECT *, name = ANY (d.business_key) AS is_key FROM scd_internal.columns(shape))
    SELECT format($query$
        WITH scd_remainder AS MATERIALIZED (
            SELECT * FROM scd_internal.dbt_remainder(%L, %L, %L, %s) AS remainder(%s, scd_dbt_in_source boolean) WHERE scd_dbt_in_source OR %L)
        %s
        $query$,
        format(E'SELECT * FROM (%s\n) snapshot_query', query),
        format('SELECT %1$s, %2$s FROM %3$s snapshotted_data, LATERAL (SELECT *, %4$s AS scd_dbt_updated_at FROM (SELECT %1$s) own) source_data '
               'WHERE %5$s AND NOT %6$s',
               compared, scd_internal.dbt_self_test(c, read), d.dimension, CASE c.strategy WHEN 'timestamp' THEN c.updated_at ELSE 'NULL' END,
               scd_internal.open_test(d, 'snapshotted_data'), scd_internal.dbt_deleted_test(c)),
        numbers, cardinality(d.business_key), definitions, c.hard_deletes <> 'ignore' OR c.strategy = 'check',
        scd_internal.dbt_join_query(d, c, format('SELECT %s FROM scd_remainder WHERE scd_dbt_in_source', names),
            format('SELECT found.* FROM (SELECT %s, bool_and(scd_dbt_in_source) AS scd_dbt_is_alone FROM scd_remainder '
                   'GROUP BY %1$s HAVING bool_or(scd_dbt_in_source) OR %L) scd_wanted, LATERAL (%s WHERE %s ORDER BY %I DESC LIMIT 1) found',
                   keys, c.hard_deletes <> 'ignore', scd_internal.dbt_stored_rows_query(d, 'scd_dbt_is_alone'), same_key, d.valid_from)))
    FROM (SELECT string_agg(format('%I %s', name, definition), ', ' ORDER BY number), string_agg(quote_ident(name), ', ' ORDER BY number)
          FROM source) s(definitions, names),
         (SELECT string_agg(quote_ident(name), ', '), string_agg(format('stored.%I = scd_wanted.%1$I', name), ' AND ')
          FROM source WHERE is_key) k(keys, same_key),
         (SELECT string_agg(format('snapshotted_data.%I', name), ', ' ORDER BY NOT is_key, source.number),
                 array_agg(source.number ORDER BY NOT is_key, source.number),
                 -- The "=" of a key from another schema depends on search_path.
                 bool_and((given.atttypid, given.attcollation) IS NOT DISTINCT FROM (stored.atttypid, stored.attcollation)
                          AND (NOT is_key OR typnamespace = 'pg_catalog'::regnamespace))
                 AND count(*) FILTER (WHERE is_key) = cardinality(d.business_key)
          FROM source JOIN pg_type ON pg_type.oid = type
          JOIN pg_attribute given ON (given.attrelid, given.attnum) = (shape, number)
          LEFT JOIN pg_attribute stored ON (stored.attrelid, stored.attname) = (d.dimension, given.attname)
          WHERE is_key OR name = ANY (read || d.type1)) r(compared, numbers, are_comparable)
    WHERE are_comparable
$$;
COMMENT ON FUNCTION scd_internal.dbt_narrowed_query IS 'the join over the remainder alone; NULL unless the compared columns have their stored types';

-- Not pinned, because the query and the conditions are the user's.
CREATE FUNCTION scd_internal.dbt_changes_query(d scd_internal.dimensions, query text, c scd_internal.dbt_config) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    shape regclass;
    narrowed text;
BEGIN
    IF scd_internal.dbt_can_narrow(c) THEN
        EXECUTE format(E'CREATE TEMPORARY VIEW scd_dbt_source AS SELECT * FROM (%s\n) snapshot_query', query);
        shape := to_regclass('pg_temp.scd_dbt_source');
        narrowed := scd_internal.dbt_narrowed_query(d, query, c, shape, scd_internal.dbt_columns_read(shape,
            format('ROW(%s, (SELECT %s FROM %s snapshotted_data, %s source_data))',
                   CASE c.strategy WHEN 'timestamp' THEN c.updated_at ELSE 'NULL' END, c.row_changed, d.dimension, shape)));
        DROP VIEW pg_temp.scd_dbt_source;
    END IF;
    RETURN coalesce(narrowed, scd_internal.dbt_join_query(d, c, query, scd_internal.dbt_stored_rows_query(d)));
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_changes_query IS 'the query for the source rows that are news, and for the open rows that the source lacks';
