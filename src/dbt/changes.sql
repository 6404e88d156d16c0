-- From the source of a dbt snapshot to the events that give dbt's history.
--
-- What counts as a change is up to dbt's strategy, and differs from scd's rule: columns outside it
-- make no version, and are not overwritten either. So one join with the open rows, on the strategy's
-- own conditions, finds the changes. Only those are hashed, and go to a load as events. There,
-- dbt_scd_id makes each event a version. A row that is new only in type 1 columns restates the open one.
--
-- dbt can start a version at or before the start of the last one, which damages the history. Such a
-- version starts at the time of the run instead, or if that is too early too, one grain after the last.
-- The key's later rows in that run keep their order: each starts at least one grain after the one before.
--
-- The columns that these queries put beside the source's are named scd_dbt_*, so that they do not clash.

CREATE FUNCTION scd_internal.dbt_deleted_test(c scd_internal.dbt_config) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE c.hard_deletes WHEN 'new_record' THEN format('((snapshotted_data.%s = ''True'') IS TRUE)', c.dbt_is_deleted) ELSE 'false' END
$$;
COMMENT ON FUNCTION scd_internal.dbt_deleted_test IS 'SQL that is true for an open row that records a deletion';

-- A version that was given a later start must not hide a change from before that.
CREATE FUNCTION scd_internal.dbt_changed_test(c scd_internal.dbt_config) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('(%s %s)', c.row_changed,
                  CASE c.strategy WHEN 'timestamp' THEN format('OR snapshotted_data.%s < scd_dbt_updated_at', c.dbt_updated_at) END)
$$;
COMMENT ON FUNCTION scd_internal.dbt_changed_test IS 'SQL that is true for a source row that the strategy takes for a change';

-- A stored row is matched if a source row that equals it was dropped before the join.
CREATE FUNCTION scd_internal.dbt_stored_rows_query(d scd_internal.dimensions, is_matched text = 'false') RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT *, tableoid AS scd_dbt_relation, ctid AS scd_dbt_place, %s AS scd_dbt_is_matched FROM %s stored', is_matched, d.dimension)
$$;
COMMENT ON FUNCTION scd_internal.dbt_stored_rows_query IS 'the query for the stored rows, and where each lies';

-- The check strategy has no order among a key's rows. If one differs from the open row and another does
-- not, the two would take turns as the open row, run after run. Such a change is contested.
CREATE FUNCTION scd_internal.dbt_join_query(d scd_internal.dimensions, c scd_internal.dbt_config, source_rows text, stored_rows text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format($query$
        SELECT * FROM (
            SELECT source_data.*, scd_dbt_relation, scd_dbt_place, scd_dbt_change, %11$s AS scd_dbt_is_contested
            FROM (SELECT *, %2$s, %9$s AS scd_dbt_updated_at, true AS scd_dbt_is_present FROM (%3$s
                  ) snapshot_query) source_data
            %4$s JOIN (SELECT *, %2$s FROM (%5$s) stored WHERE %10$s) snapshotted_data ON %6$s,
            LATERAL (SELECT CASE WHEN scd_dbt_is_present IS NULL THEN CASE WHEN NOT %8$s THEN 'deletion' END
                                 WHEN scd_dbt_place IS NULL OR %1$s OR %8$s THEN 'version'
                                 WHEN false %7$s THEN 'past'
                                 WHEN %12$s THEN 'overwrite' END AS scd_dbt_change) scd_judged
            WINDOW by_key AS (PARTITION BY scd_dbt_place, scd_dbt_relation)) joined
        WHERE scd_dbt_change IS NOT NULL
        $query$,
        scd_internal.dbt_changed_test(c), keys, source_rows, CASE c.hard_deletes WHEN 'ignore' THEN 'LEFT' ELSE 'FULL' END, stored_rows, same_key,
        -- dbt passes over these rows. One whose version was given a later start is not late, but may correct it.
        concat(CASE WHEN c.scd ? 'late' THEN format(' OR scd_dbt_updated_at < snapshotted_data.%s AND scd_dbt_updated_at <> snapshotted_data.%s',
                                                    c.dbt_valid_from, c.dbt_updated_at) END,
               CASE WHEN c.scd ? 'corrections' THEN format(' OR scd_dbt_updated_at IN (snapshotted_data.%s, snapshotted_data.%s)',
                                                           c.dbt_valid_from, c.dbt_updated_at) END),
        was_deleted, c.updated_at, scd_internal.open_test(d),
        CASE c.strategy WHEN 'check' THEN format(
            'scd_dbt_change IN (''version'', ''overwrite'') AND (scd_dbt_is_matched IS TRUE AND NOT %s '
            'OR bool_or(scd_dbt_change IS NULL) OVER by_key OR min(scd_dbt_change) OVER by_key < scd_dbt_change)',
            was_deleted) ELSE 'false' END,
        -- As text, because not every type has an equality. The load has the last word.
        (SELECT coalesce(string_agg(format('snapshotted_data.%I::text COLLATE "C" IS DISTINCT FROM source_data.%1$I::text', name), ' OR '), 'false')
         FROM unnest(d.type1) name))
    FROM (SELECT string_agg(format('%s AS dbt_unique_key_%s', key, n), ', '),
                 string_agg(format('snapshotted_data.dbt_unique_key_%s = source_data.dbt_unique_key_%1$s', n), ' AND ')
          FROM unnest(c.unique_key) WITH ORDINALITY k(key, n)) k(keys, same_key),
         scd_internal.dbt_deleted_test(c) was_deleted
$$;
COMMENT ON FUNCTION scd_internal.dbt_join_query IS 'the join that finds the changes between these source rows and the open ones among these stored rows';

-- The load converts a value itself, so that one that does not fit is a bad row. An event's column must
-- then hold both the source's value and, for a deletion, the stored one. Other types are cast here, as
-- dbt would cast them: a time in the session's zone, and a float by its own rounding.
CREATE FUNCTION scd_internal.dbt_event_cast(given scd_internal.value_type, stored scd_internal.value_type, is_key boolean) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN given.base = stored.base OR stored.category = 'S' THEN stored.name_sql
                WHEN given.category = 'S' AND stored.category IN ('N', 'B', 'E', 'U') THEN 'pg_catalog.text'
                WHEN stored.base = 'date'::regtype AND given.base = ANY ('{timestamp,timestamptz}'::regtype[]) THEN 'timestamp'
                WHEN NOT ARRAY[given.base, stored.base] <@ (exact || floats) THEN stored.name_sql
                WHEN ARRAY[given.base, stored.base] <@ exact THEN 'numeric'
                WHEN given.base = ANY (floats) AND stored.base = ANY ('{int2,int4,float4}'::regtype[]) THEN 'double precision'
                -- Only as text does a float keep all its digits.
                WHEN is_key AND given.base = ANY (exact) OR stored.base = 'int8'::regtype THEN 'pg_catalog.text::numeric'
                ELSE stored.name_sql END
    FROM (VALUES ('{int2,int4,int8,numeric}'::regtype[], '{float4,float8}'::regtype[])) numbers(exact, floats)
$$;
COMMENT ON FUNCTION scd_internal.dbt_event_cast IS 'what follows "::" to bring a source''s value and a stored one into one column of the events';

-- A column that the source lacks gets its default in a new version, as in dbt's INSERT, and keeps its value in a restated one.
CREATE FUNCTION scd_internal.dbt_event_values(d scd_internal.dimensions, changes regclass, c scd_internal.dbt_config)
RETURNS TABLE (name text, new_value text, old_value text) LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT name, CASE WHEN given.type IS NULL THEN format('CASE WHEN judged.is_restated THEN %s ELSE %s END', kept, fresh)
                      WHEN name = ANY (d.type1) THEN taken
                      ELSE format('CASE scd_dbt_change WHEN ''overwrite'' THEN %s ELSE %s END', kept, taken) END,
           CASE WHEN given.type IS NULL THEN fresh ELSE kept END
    FROM scd_internal.columns(d.dimension) stored LEFT JOIN scd_internal.columns(changes) given USING (name)
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (d.dimension, stored.number),
         scd_internal.value_type_of(coalesce(given.type, stored.type)) given_as, scd_internal.value_type_of(stored.type) stored_as,
         scd_internal.dbt_event_cast(given_as, stored_as, name = ANY (d.business_key)) event_cast,
         -- A cast would guess the order of day and month.
         format(CASE WHEN given_as.category = 'S' AND stored_as.category = 'D'
                     THEN 'scd_internal.converted(change.%I, NULL::%s, %L, %1$L, pg_catalog.current_setting(''TimeZone''), NULL, false, false)'
                     ELSE 'change.%I::%s' END, name, event_cast, d.dimension) taken,
         format('replaced.%I::%s', name, event_cast) kept,
         format('(%s)::%s', coalesce(pg_get_expr(adbin, adrelid), 'NULL'), event_cast) fresh
    WHERE name = ANY (d.business_key || d.type1 || d.type2)
      AND name NOT IN (SELECT (parse_ident(own))[1] FROM unnest(ARRAY[c.dbt_scd_id, c.dbt_updated_at]
                                                                || CASE c.hard_deletes WHEN 'new_record' THEN c.dbt_is_deleted END) own WHERE own IS NOT NULL)
    ORDER BY stored.number
$$;
COMMENT ON FUNCTION scd_internal.dbt_event_values IS 'SQL for each column''s value in the event of a source row, and in that of a deletion';

-- Each change is joined to the open row that it replaces, and to the last row with its key columns.
-- Those differ if a key is an expression; the former key then ends.
-- A row that restates the open version takes its start and its id, so only other values make it a correction.
CREATE FUNCTION scd_internal.dbt_events_query(d scd_internal.dimensions, changes regclass, c scd_internal.dbt_config) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format($query$
        SELECT event.*
        FROM (SELECT *, first_value(scd_dbt_at) OVER by_time AS scd_dbt_first_at, dense_rank() OVER by_time - 1 AS scd_dbt_earlier
              FROM (SELECT *, %1$s AS scd_dbt_id, scd_dbt_updated_at::%2$s AS scd_dbt_at, scd_dbt_change = 'version' AS scd_dbt_is_due FROM %3$s) change
              WINDOW by_time AS (PARTITION BY %21$s, scd_dbt_is_due ORDER BY scd_dbt_at NULLS FIRST)) change
        LEFT JOIN LATERAL (SELECT * FROM %4$s WHERE tableoid = scd_dbt_relation AND ctid = scd_dbt_place LIMIT 1) replaced ON true
        LEFT JOIN LATERAL (SELECT %5$I AS starts, CASE WHEN NOT %6$s THEN %7$I END AS ends FROM %4$s stored
                           WHERE %8$s AND (scd_dbt_place IS NULL OR %9$s) ORDER BY %5$I DESC LIMIT 1) latest ON true,
        LATERAL (SELECT greatest(replaced.%5$I, latest.starts) AS starts, latest.ends) known,
        LATERAL (SELECT scd_dbt_is_present IS NULL
                        OR scd_dbt_is_due AND known.starts IS NOT NULL
                           AND (scd_dbt_first_at IS NULL OR scd_dbt_first_at <= known.starts OR scd_dbt_first_at < known.ends) AS is_moved,
                        greatest((%10$s)::%2$s, (known.starts + interval '1 %11$s')::%2$s, known.ends) AS moved_to,
                        scd_dbt_change = 'overwrite' OR scd_dbt_change = 'past' AND scd_dbt_at = replaced.%14$s AS is_restated) judged,
        LATERAL (SELECT CASE WHEN judged.is_moved THEN greatest((judged.moved_to + scd_dbt_earlier * interval '1 %11$s')::%2$s, scd_dbt_at)
                             WHEN judged.is_restated THEN replaced.%5$I
                             ELSE coalesce(scd_dbt_at, %12$s) END AS starts) timed,
        LATERAL (SELECT %13$s, timed.starts AS scd_dbt_start, false AS scd_dbt_is_gone,
                        CASE WHEN judged.is_restated THEN replaced.%14$s ELSE scd_dbt_at END AS %14$s,
                        CASE WHEN judged.is_moved AND timed.starts IS DISTINCT FROM scd_dbt_at
                             THEN (SELECT %15$s FROM (SELECT scd_dbt_id AS scd_id, timed.starts AS scd_time) parts)
                             WHEN judged.is_restated THEN replaced.%16$s
                             ELSE scd_dbt_id END AS %16$s %17$s
                 WHERE scd_dbt_is_present
                 UNION ALL
                 SELECT %18$s, timed.starts, scd_dbt_is_present IS NOT NULL OR %19$L <> 'new_record', timed.starts,
                        (SELECT %15$s FROM (SELECT replaced.%16$s AS scd_id, %10$s AS scd_time) parts) %20$s
                 WHERE scd_dbt_is_present IS NULL OR scd_dbt_is_due AND scd_dbt_place IS NOT NULL AND %9$s) event
        $query$,
        c.scd_id, d.period_type, changes, d.dimension, d.valid_from, scd_internal.open_test(d), d.valid_to, same_key, other_key,
        c.now, d.grain, scd_internal.setting_literal(d, d.initial_from), new_values, c.dbt_updated_at, c.next_id, c.dbt_scd_id,
        CASE c.hard_deletes WHEN 'new_record' THEN format(', CASE WHEN judged.is_restated THEN replaced.%s ELSE ''False'' END AS %1$s', c.dbt_is_deleted) END,
        old_values, c.hard_deletes,
        CASE c.hard_deletes WHEN 'new_record' THEN ', ''True''' END, scd_internal.quoted(d.business_key))
    FROM (SELECT string_agg(format('%s AS %I', new_value, name), ', '), string_agg(old_value, ', ')
          FROM scd_internal.dbt_event_values(d, changes, c)) v(new_values, old_values),
         (SELECT string_agg(format('stored.%I = change.%1$I', name), ' AND '),
                 format('(%s)', string_agg(format('replaced.%I <> change.%1$I', name), ' OR '))
          FROM unnest(d.business_key) name) k(same_key, other_key)
$$;
COMMENT ON FUNCTION scd_internal.dbt_events_query IS 'the query that turns a table of changes into events, with dbt''s own columns';

-- The event for a deletion has the stored values, which are not the source's to answer for.
CREATE FUNCTION scd_internal.dbt_reject_test(c scd_internal.dbt_config) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(E'CASE WHEN scd_dbt_is_gone %s THEN false ELSE (%s\n)::pg_catalog.bool END',
                  CASE c.hard_deletes WHEN 'new_record' THEN format('OR %s = ''True''', c.dbt_is_deleted) END, c.scd ->> 'reject_when')
    WHERE c.scd ->> 'reject_when' IS NOT NULL
$$;
COMMENT ON FUNCTION scd_internal.dbt_reject_test IS 'the option reject_when as a condition on events, which no deletion meets; NULL without it';

CREATE FUNCTION scd_internal.dbt_require_uncontested(d scd_internal.dimensions, changes regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key text;
BEGIN
    EXECUTE format('SELECT ROW(%s)::text FROM %s WHERE scd_dbt_is_contested LIMIT 1', scd_internal.quoted(d.business_key), changes) INTO key;
    IF key IS NOT NULL THEN
        RAISE EXCEPTION 'the source has different rows for key % of %', key, d.dimension
            USING ERRCODE = 'cardinality_violation', DETAIL = 'The check strategy would switch between them in every run.',
                  HINT = 'Let the query give one row for each key, or use the timestamp strategy.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_require_uncontested IS 'refuses a change that another source row of the key would take back';

CREATE FUNCTION scd_internal.dbt_require_whole_source(d scd_internal.dimensions, changes regclass, c scd_internal.dbt_config) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- As in a snapshot load.
    always_allowed CONSTANT integer := 10;
    max_fraction float8 := c.scd ->> 'max_delete_fraction';
    live_rows text := format('FROM %s WHERE %s %s', d.dimension, scd_internal.open_test(d),
                             CASE c.hard_deletes WHEN 'new_record' THEN format('AND %s IS DISTINCT FROM ''True''', c.dbt_is_deleted) END);
    lacking bigint;
    arriving bigint;
    keyless bigint;
    live bigint;
BEGIN
    IF max_fraction NOT BETWEEN 0 AND 1 THEN
        RAISE EXCEPTION 'max_delete_fraction must lie between 0 and 1' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    EXECUTE format('SELECT count(*) - count(scd_dbt_is_present), count(scd_dbt_is_present), count(scd_dbt_is_present) FILTER (WHERE num_nulls(%s) > 0) FROM %s',
                   (SELECT string_agg('dbt_unique_key_' || n, ', ') FROM generate_subscripts(c.unique_key, 1) n), changes)
    INTO lacking, arriving, keyless;
    IF lacking > 0 AND keyless > 0 THEN
        RAISE EXCEPTION 'the source lacks % current key(s) of %, and has % row(s) without a key', lacking, d.dimension, keyless
            USING ERRCODE = 'data_exception', DETAIL = 'Those rows may belong to the keys that would be deleted.',
                  HINT = 'Mend their keys, or leave them out of the query.';
    END IF;
    IF lacking = 0 OR max_fraction = 1 THEN
        RETURN;
    END IF;
    -- Counting stops where the share is small enough.
    EXECUTE format('SELECT count(*) FROM (SELECT %s LIMIT $1) live', live_rows) INTO live
    USING ceil(lacking / greatest(coalesce(max_fraction, 1), 1e-9))::bigint + 1;
    IF lacking = live AND arriving = 0 OR lacking > always_allowed AND lacking > max_fraction * live THEN
        RAISE EXCEPTION 'the source lacks % of the % current keys of %', lacking, live, d.dimension
            USING ERRCODE = 'data_exception', DETAIL = 'It may have been emptied or cut short by accident.',
                  HINT = 'If those keys are really gone, run once with the config scd: {max_delete_fraction: 1}.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_require_whole_source IS 'refuses deletions if the source is empty, has rows without a key, or lacks more than max_delete_fraction';

-- A checked value that its column rounds would differ from the open row again in every run. Not pinned, for the strategy's SQL.
CREATE FUNCTION scd_internal.dbt_require_exact(d scd_internal.dimensions, changes regclass, c scd_internal.dbt_config) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    retyped record;
    is_rounded boolean;
BEGIN
    FOR retyped IN
        SELECT name, given.definition FROM scd_internal.columns(changes) given JOIN scd_internal.columns(d.dimension) stored USING (name)
        WHERE (given.type, given.typmod) <> (stored.type, stored.typmod) AND c.strategy = 'check'
    LOOP
        CONTINUE WHEN retyped.name <> ALL (scd_internal.dbt_columns_read(changes,
            format('SELECT %s FROM %s snapshotted_data, %s source_data', c.row_changed, d.dimension, changes)));
        EXECUTE format('SELECT EXISTS (SELECT FROM (SELECT *, %s AS scd_dbt_id FROM %s) change JOIN %s stored USING (%s) '
                       'WHERE stored.%s = scd_dbt_id AND stored.%I <> change.%6$I)',
                       c.scd_id, changes, d.dimension, scd_internal.quoted(d.business_key), c.dbt_scd_id, retyped.name) INTO is_rounded;
        PERFORM scd_internal.fail('22000', format('column "%s" of %s would round a value of the source', retyped.name, d.dimension),
                    'The check strategy would then make a version of that row in every run.',
                    format('Alter the column''s type to %s, or cast the value in the query.', retyped.definition)) WHERE is_rounded;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_require_exact IS 'takes back a load whose versions differ from their source rows in a checked column';

-- Under a key expression, a new spelling and the end of the old one are two events. Not pinned, for the key's SQL.
CREATE FUNCTION scd_internal.dbt_require_successors(d scd_internal.dimensions, changes regclass, c scd_internal.dbt_config) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    key text;
BEGIN
    EXECUTE format('SELECT ROW(%1$s)::text FROM (SELECT %1$s FROM %2$s WHERE scd_dbt_change = ''version'' AND scd_dbt_place IS NOT NULL '
                   'EXCEPT SELECT %3$s FROM %4$s WHERE %5$s) ended LIMIT 1',
                   (SELECT string_agg('dbt_unique_key_' || n, ', ') FROM generate_subscripts(c.unique_key, 1) n), changes,
                   array_to_string(c.unique_key, ', '), d.dimension, scd_internal.open_test(d)) INTO key;
    PERFORM scd_internal.fail('22000', format('a bad row changes the spelling of key %s of %s', key, d.dimension),
                'Setting it aside would end the key.',
                'Mend the row, which a run without on_error shows, or make the key expression a column of the query.') WHERE key IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.dbt_require_successors IS 'takes back a load that ended a key for a row that it then rejected';
