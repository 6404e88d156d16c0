-- scd_undo and scd_revert: plain DML on live tables, with the caller's rights, from what their histories hold.
--
-- All tables are written by one statement. Foreign keys are checked at its end, so parents and
-- children need no order. The SQL is built with a pinned search_path and run with the caller's,
-- for the tables' triggers and policies.
--
-- A "source" is a query with one row for each key: "earlier", the version to go back to; "later",
-- the one that replaced it; "change"; and "touched", the columns to put back.

CREATE FUNCTION scd_internal.transaction_time(transaction text) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
BEGIN
    PERFORM scd_internal.require_argument('transaction', transaction IS NOT NULL);
    IF transaction !~ '^[0-9]{8}-[0-9]{6}-[0-9]{6}$' THEN
        RAISE EXCEPTION '"%" does not name a transaction', transaction USING ERRCODE = 'invalid_parameter_value',
            HINT = 'Give a value of the column "transaction" of scd_activity.';
    END IF;
    RETURN to_timestamp(transaction, 'YYYYMMDD-HH24MISS-US');
END
$$;
COMMENT ON FUNCTION scd_internal.transaction_time IS 'the reverse of transaction_name';

CREATE FUNCTION scd_internal.writable_columns(d scd_internal.dimensions, among text[]) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT name FROM scd_internal.columns(d.live_table) WHERE name = ANY (d.live_columns) AND name = ANY (among) AND NOT is_computed)
$$;
COMMENT ON FUNCTION scd_internal.writable_columns IS 'those of these columns that are tracked, and that a statement can set in the live table';

CREATE FUNCTION scd_internal.differing_sql(d scd_internal.dimensions, one text, other text, columns text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('pg_catalog.array_remove(ARRAY[%s]::pg_catalog.text[], NULL)', string_agg(format(
        'CASE WHEN NOT scd_internal.is_unchanged(%1$s.%3$I::%4$s, %2$s.%3$I::%4$s) THEN %3$L END', one, other, name, t.name_sql), ', '))
    FROM unnest(columns) name, scd_internal.value_type_in(d.dimension, name) t
$$;
COMMENT ON FUNCTION scd_internal.differing_sql IS 'SQL for the names of those of these columns in which two rows differ';

CREATE FUNCTION scd_internal.touched_sql(d scd_internal.dimensions, columns text, at timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
    SELECT format('ARRAY(SELECT pg_catalog.unnest(%s) EXCEPT SELECT pg_catalog.unnest(%s)) AS touched', columns,
                  scd_internal.lacking_sql(d, format('%L::pg_catalog.timestamptz', at)))
$$;
COMMENT ON FUNCTION scd_internal.touched_sql IS 'SQL for the column "touched": these names, but for those that were not yet recorded';

CREATE FUNCTION scd_internal.undo_source(d scd_internal.dimensions, at timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.steps_query(d, format('ROW(earlier.*)::%1$s AS earlier, ROW(later.*)::%1$s AS later, %2$s AS change, %3$s',
            d.dimension, scd_internal.change_sql(d),
            scd_internal.touched_sql(d, scd_internal.differing_sql(d, 'earlier', 'later', scd_internal.writable_columns(d, d.type2) || d.live_masked), at)),
        '*', at, at + interval '1 microsecond', NULL)
$$;
COMMENT ON FUNCTION scd_internal.undo_source IS 'the source for what the transaction of a time did to a table';

CREATE FUNCTION scd_internal.unrecorded_columns(d scd_internal.dimensions) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT name FROM scd_internal.columns(d.live_table) WHERE name <> ALL (d.live_columns) AND NOT is_computed)
$$;
COMMENT ON FUNCTION scd_internal.unrecorded_columns IS 'the excluded and masked columns of a live table';

CREATE FUNCTION scd_internal.require_fill(fill jsonb, live regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('22023', 'fill must be a JSON object', hint => 'Name columns and their values, as in ''{"password": "!"}''.')
    WHERE jsonb_typeof(fill) <> 'object';
    SELECT scd_internal.fail('42703', format('fill names "%s", which is not a column whose values a history lacks', name))
    FROM jsonb_object_keys(fill) name
    WHERE NOT EXISTS (SELECT FROM scd_internal.dimensions d WHERE live_table = coalesce(live, live_table)
                      AND (name = ANY (scd_internal.unrecorded_columns(d)) OR live_since ? name));
$$;
COMMENT ON FUNCTION scd_internal.require_fill IS 'checks the argument "fill" against one live table, or all';

CREATE FUNCTION scd_internal.require_unconverted(d scd_internal.dimensions, at timestamptz, fill jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55000', format('column "%s" of %s has been converted or replaced since', key, d.live_table),
                             format('Its earlier values are in column "%s" of %s.', name, d.dimension),
                             'To put back only the other columns, give fill => ''{}''.')
    FROM jsonb_each_text(d.live_since), scd_internal.former_columns(d, key) name
    WHERE fill IS NULL AND at <= value::timestamptz AND key = ANY (d.live_columns)
$$;
COMMENT ON FUNCTION scd_internal.require_unconverted IS 'refuses to go back to a time whose values a column no longer takes';

-- A null says that a value is unknown. A default would pass for the value that the row had, unless the column came after it went.
CREATE FUNCTION scd_internal.bring_back_sql(d scd_internal.dimensions, source text, fill jsonb) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lost text[] := scd_internal.unrecorded_columns(d);
BEGIN
    PERFORM scd_internal.fail('55000', format('cannot bring a row back to %s, whose column "%s" was not recorded', d.live_table, attname),
                              hint => format('Give it a value with fill => %L, or its default with fill => ''{}''.', jsonb_build_object(attname, '...')))
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE fill IS NULL AND attrelid = d.live_table AND attname = ANY (lost) AND (attnotnull OR atthasdef OR typnotnull OR typdefault IS NOT NULL);
    IF fill IS NULL AND lost <> '{}' THEN
        RAISE WARNING 'rows come back to % with NULL in (%)', d.live_table, scd_internal.quoted(lost) USING DETAIL = 'Their values were not recorded.';
    END IF;
    RETURN (SELECT format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM (%s) s, LATERAL (SELECT (s.earlier).*) e '
                          'WHERE s.change OPERATOR(pg_catalog.=) ''removed''',
                          d.live_table, string_agg(quote_ident(name), ', '),
                          string_agg(format(CASE WHEN name = ANY (lost) THEN '%2$L' WHEN fill ? name THEN 'coalesce(e.%I, %L)'
                                                 WHEN d.live_since ? name AND adbin IS NOT NULL
                                                 THEN 'coalesce(e.%I, CASE WHEN %3$s OPERATOR(pg_catalog.<=) %4$L THEN (%5$s)::%6$s END)' ELSE 'e.%I' END,
                                            name, fill ->> name, scd_internal.period_end(d, 'e'), d.live_since ->> name,
                                            pg_get_expr(adbin, adrelid), format_type(type, -1)), ', '), source)
            FROM scd_internal.columns(d.live_table) LEFT JOIN pg_attrdef ON (adrelid, adnum) = (d.live_table, number)
            WHERE name = ANY (scd_internal.writable_columns(d, d.live_columns)) OR name = ANY (lost) AND fill ? name);
END
$$;
COMMENT ON FUNCTION scd_internal.bring_back_sql IS 'the statement that brings back the removed rows of a source';

CREATE FUNCTION scd_internal.put_back_sql(d scd_internal.dimensions, source text, columns text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('UPDATE %s live SET %s FROM (%s) s WHERE %s AND EXISTS (SELECT FROM pg_catalog.unnest(%s) c(name) '
                  'WHERE c.name OPERATOR(pg_catalog.=) ANY (s.touched))', d.live_table,
                  string_agg(format('%I = CASE WHEN %1$L OPERATOR(pg_catalog.=) ANY (s.touched) THEN (s.earlier).%1$I ELSE live.%1$I END', name), ', '),
                  source, scd_internal.key_match(d, 'live', '(s.earlier)'), scd_internal.differing_sql(d, 'live', '(s.earlier)', columns))
    FROM unnest(columns) name HAVING count(*) > 0
$$;
COMMENT ON FUNCTION scd_internal.put_back_sql IS 'the statement that puts back these columns where a source touched them and they differ; NULL for none';

CREATE FUNCTION scd_internal.stray_columns_query(d scd_internal.dimensions, source text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT ARRAY(SELECT DISTINCT c.name FROM (%s) s JOIN %s live ON %s, pg_catalog.unnest(%s) c(name) '
                  'WHERE c.name OPERATOR(pg_catalog.=) ANY (s.touched))', source, d.live_table, scd_internal.key_match(d, 'live', '(s.earlier)'),
                  scd_internal.differing_sql(d, 'live', '(s.earlier)', scd_internal.writable_columns(d, d.type2)))
$$;
COMMENT ON FUNCTION scd_internal.stray_columns_query IS 'a query for the touched columns in which live rows differ from the earlier versions';

CREATE FUNCTION scd_internal.event_count_query(d scd_internal.dimensions, at timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT (SELECT pg_catalog.count(*) FROM %1$s later WHERE %2$s) OPERATOR(pg_catalog.+) '
                  '(SELECT pg_catalog.count(*) FROM %1$s earlier WHERE %3$s)', d.dimension,
                  scd_internal.event_test(d, true, at, at + interval '1 microsecond', NULL),
                  scd_internal.event_test(d, false, at, at + interval '1 microsecond', NULL))
$$;
COMMENT ON FUNCTION scd_internal.event_count_query IS 'a query for the number of versions that start or end at a time';

CREATE FUNCTION scd_internal.seen_events_query(history regclass, at timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(history, 'SELECT')
                THEN scd_internal.event_count_query(scd_internal.registered(history), at) ELSE 'SELECT 0' END
    FROM pg_class WHERE oid = history
$$;
COMMENT ON FUNCTION scd_internal.seen_events_query IS 'event_count_query, which counts none in a history that the caller cannot read';

-- An undo writes values by key, so it must know where a row took another's key. A handover keeps the time at which
-- it was recorded, which can be before that of its transaction. The caller has the settings of the stored format.
CREATE FUNCTION scd_internal.handed_keys_query(d scd_internal.dimensions, at timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $body$
    SELECT format($query$
        SELECT array_agg(key) FROM (SELECT %s, %s FROM %s earlier WHERE %s) ended(key, since)
        JOIN (SELECT side.* FROM %s, regexp_matches(lines, E'^B(.*)\t([^\t]*)\nA(.*)\t([^\t]*)$', 'gn') m,
                                 LATERAL (VALUES (m[1], m[2]), (m[3], m[4])) side(key, at)
              WHERE relation = 't' AND m[1] <> m[3]) handover USING (key)
        WHERE at::timestamptz > since AND at::timestamptz <= %L
        $query$,
        scd_internal.fields_sql(d.business_key), scd_internal.period_start(d), d.dimension,
        scd_internal.event_test(d, false, at, at + interval '1 microsecond', NULL), d.changes_table, at)
$body$;
COMMENT ON FUNCTION scd_internal.handed_keys_query IS 'a query for the keys that a row left or got while their versions ended at a time, as stored';

CREATE FUNCTION scd_internal.handed_test(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('$1 IS NOT NULL AND s.change = ''changed'' AND (SELECT %s FROM (SELECT (s.earlier).*) e) = ANY ($1)', scd_internal.fields_sql(d.business_key))
$$;
COMMENT ON FUNCTION scd_internal.handed_test IS 'SQL that is true if the key of the source row "s" went from one row to another, given the handed keys as $1';

CREATE FUNCTION scd_internal.mixing_query(d scd_internal.dimensions, at timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT min(c.name) FROM (%s) s JOIN %s live ON %s, unnest(%s || ARRAY[%s]::text[]) c(name) WHERE %s',
                  scd_internal.undo_source(d, at), d.live_table, scd_internal.key_match(d, 'live', '(s.later)'),
                  scd_internal.differing_sql(d, 'live', '(s.later)', scd_internal.writable_columns(d, d.type2)),
                  string_agg(format('CASE WHEN live.%I IS DISTINCT FROM NULL THEN %1$L END', name), ', '), scd_internal.handed_test(d))
    FROM scd_internal.columns(d.live_table)
    WHERE NOT is_computed AND (name <> ALL (scd_internal.writable_columns(d, d.business_key || d.type2)) OR at <= (d.live_since ->> name)::timestamptz)
$$;
COMMENT ON FUNCTION scd_internal.mixing_query IS 'a query for a column whose value an undo would leave with a key that goes back to another row';

CREATE FUNCTION scd_internal.later_secret_query(d scd_internal.dimensions, at timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT min(c.name) FROM (%s) s JOIN %s newest ON %s AND %s, unnest(%s) c(name) WHERE s.change = ''added''',
                  scd_internal.undo_source(d, at), d.dimension, scd_internal.key_match(d, 'newest', '(s.later)'),
                  scd_internal.open_test(d, 'newest'), scd_internal.differing_sql(d, 'newest', '(s.later)', d.live_masked))
$$;
COMMENT ON FUNCTION scd_internal.later_secret_query IS 'a query for a masked column that has changed in a row since a transaction added that';

-- Rows that the undo itself removes, or points elsewhere, are out of the cascade's reach by then.
CREATE FUNCTION scd_internal.cascade_query(d scd_internal.dimensions, at timestamptz, foreign_key pg_constraint) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT EXISTS (SELECT FROM (%s) s JOIN %s live ON %s JOIN %s child ON %s '
                  'WHERE (s.change = ''added'' AND %L OR s.change = ''changed'' AND %L AND s.touched && %L OR %L AND %s) %s)',
                  scd_internal.undo_source(d, at), foreign_key.confrelid::regclass, scd_internal.key_match(d, 'live', '(s.later)'),
                  foreign_key.conrelid::regclass, test, foreign_key.confdeltype IN ('c', 'n', 'd'), foreign_key.confupdtype IN ('n', 'd'), targets,
                  foreign_key.confupdtype = 'c', scd_internal.handed_test(d),
                  (SELECT format('AND NOT EXISTS (SELECT FROM (%s) c WHERE %s AND (c.change = ''added'' OR c.touched && %L))',
                                 scd_internal.undo_source(c, at), scd_internal.key_match(c, 'child', '(c.later)'), columns)
                   FROM scd_internal.dimensions c
                   WHERE c.live_table = coalesce(pg_partition_root(foreign_key.conrelid), foreign_key.conrelid)))
    FROM (SELECT string_agg(format('live.%I OPERATOR(%s.%s) child.%I', parent.name, oprnamespace::regnamespace, oprname, child.name), ' AND '),
                 array_agg(child.name), array_agg(parent.name)
          FROM unnest(foreign_key.confkey, foreign_key.conkey, foreign_key.conpfeqop) part(referenced, referring, operator)
          JOIN pg_operator ON oid = operator JOIN scd_internal.columns(foreign_key.confrelid) parent ON parent.number = referenced
          JOIN scd_internal.columns(foreign_key.conrelid) child ON child.number = referring) parts(test, columns, targets)
$$;
COMMENT ON FUNCTION scd_internal.cascade_query IS 'a query for whether taking back what a transaction wrote would delete, unlink or mislink other rows';

-- Only the owner can run it. What it says names no value, since the caller may have no right to one.
CREATE FUNCTION scd_internal.find_undo_obstacle(history regclass, at timestamptz, seen bigint) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET row_security = off SET datestyle = 'ISO, MDY' SET intervalstyle = postgres
SET timezone = 'GMT' SET extra_float_digits = 1 SET bytea_output = 'hex' SET lc_monetary = 'C' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(history);
    foreign_key pg_constraint;
    events bigint;
    is_so boolean;
    handed text[];
    name text;
BEGIN
    IF d.grain <> 'microsecond' THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE changed_at = $1) OR (%s) > 0', d.log_table, scd_internal.event_count_query(d, at))
            INTO is_so USING at;
        RETURN CASE WHEN is_so THEN format('History %s has the grain of a %s, and does not tell transactions apart.', history, d.grain) END;
    END IF;
    EXECUTE scd_internal.event_count_query(d, at) INTO events;
    IF events > seen THEN
        RETURN 'hidden';
    ELSIF events = 0 THEN
        RETURN NULL;
    END IF;
    IF d.live_masked <> '{}' THEN
        EXECUTE scd_internal.later_secret_query(d, at) INTO name;
        IF name IS NOT NULL THEN
            RETURN format('Masked column "%s" of a row that it added to %s has been changed since.', name, d.live_table);
        END IF;
    END IF;
    EXECUTE scd_internal.handed_keys_query(d, at) INTO handed;
    IF handed IS NOT NULL THEN
        EXECUTE scd_internal.mixing_query(d, at) INTO name USING handed;
        IF name IS NOT NULL THEN
            RETURN format('It gave a row of %s the key of another, which would get that row''s column "%s".', d.live_table, name);
        END IF;
    END IF;
    FOR foreign_key IN
        SELECT * FROM pg_constraint WHERE (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('n', 'd') OR confupdtype = 'c' AND handed IS NOT NULL)
                                      AND conparentid = 0 AND confrelid IN (SELECT member FROM scd_internal.partition_tree(d.live_table))
    LOOP
        EXECUTE scd_internal.cascade_query(d, at, foreign_key) INTO is_so USING handed;
        IF is_so THEN
            RETURN format('It wrote a row of %s that other rows of %s now refer to, through foreign key "%s".',
                          d.live_table, foreign_key.conrelid::regclass, foreign_key.conname);
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.find_undo_obstacle IS 'why the transaction of a time cannot be undone in a table, by one who sees so many of its events; or NULL';

CREATE FUNCTION scd_internal.undo_obstacle(history regclass, at timestamptz, seen bigint) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_undo_obstacle';
COMMENT ON FUNCTION scd_internal.undo_obstacle IS 'find_undo_obstacle, as the owner of the history';

-- A chosen time is at most a day ahead of the clock. 1.1 did not log one.
CREATE FUNCTION scd_internal.find_writers(history regclass, at timestamptz) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(history);
    earliest timestamptz := at - interval '24 hours';
    writers bigint[];
    is_chosen boolean;
    is_unsure boolean := false;
BEGIN
    EXECUTE format('SELECT array_agg(DISTINCT (details ->> ''xid'')::bigint), bool_or(changed_at <> $1) FROM %s '
                   'WHERE changed_at >= $2 AND $1 IN (changed_at, (details #>> ''{arguments,effective_time}'')::timestamptz)', d.log_table)
        INTO writers, is_chosen USING at, earliest;
    IF is_chosen THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE changed_at >= $1 AND NOT details ? ''chunks'')', d.log_table) INTO is_unsure USING earliest;
    END IF;
    IF writers IS NOT NULL AND NOT is_unsure AND (d.audit_from = 0 OR d.audit_from_at < CASE WHEN is_chosen THEN earliest ELSE at END) THEN
        RETURN writers;
    END IF;
    RETURN array_append(writers, NULL);
END
$$;
COMMENT ON FUNCTION scd_internal.find_writers IS 'the IDs of the transactions that wrote a history at a time, and a NULL if its log may lack some';

CREATE FUNCTION scd_internal.writers(history regclass, at timestamptz) RETURNS bigint[]
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_undo_writers';
COMMENT ON FUNCTION scd_internal.writers IS 'find_writers, as the owner of the history';

CREATE FUNCTION scd_internal.refuse_undo(at timestamptz, reason text) RETURNS void
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE reason WHEN 'hidden' THEN scd_internal.fail('42501', message, 'It changed rows whose history you cannot read in full.')
                       ELSE scd_internal.fail('55000', message, reason, 'Undo later transactions first, or set single rows with scd_revert.') END
    FROM format('cannot undo transaction %s', scd_internal.transaction_name(at)) message
$$;
COMMENT ON FUNCTION scd_internal.refuse_undo IS 'raises the error for an obstacle to an undo, if there is one';

-- A changed key reads as one row removed and one added, and would lose what is not recorded.
CREATE FUNCTION scd_internal.survey_query(d scd_internal.dimensions, source text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $body$
    SELECT format($query$
        WITH s AS MATERIALIZED (%1$s),
        locked AS MATERIALIZED (
            SELECT %4$s, %5$s AS "scd since", %6$s AS "scd unrecorded" FROM s JOIN %2$s live ON %3$s FOR UPDATE OF live),
        judged AS (
            SELECT s.change, s.touched, pg_catalog.jsonb_build_object(%8$s) AS key, live."scd since" AS since, live."scd unrecorded" AS unrecorded
            FROM s LEFT JOIN locked live ON %3$s)
        SELECT pg_catalog.count(*) FILTER (WHERE change OPERATOR(pg_catalog.=) 'added') AS added,
               pg_catalog.count(*) FILTER (WHERE change OPERATOR(pg_catalog.=) 'removed') AS removed,
               pg_catalog.count(*) FILTER (WHERE change OPERATOR(pg_catalog.=) 'changed' AND touched OPERATOR(pg_catalog.<>) '{}') AS changed,
               pg_catalog.min(scd_internal.undo_conflict(%2$L, key, change, touched, since, %7$L, unrecorded AND
                   (SELECT pg_catalog.bool_or(change OPERATOR(pg_catalog.=) 'removed') FROM s))) AS conflict
        FROM judged
        $query$,
        format('SELECT *, CASE WHEN change OPERATOR(pg_catalog.=) ''added'' THEN later ELSE earlier END AS keyed FROM (%s) s', source),
        d.live_table, scd_internal.key_match(d, 'live', '(s.keyed)'),
        string_agg(format('live.%I', name), ', '), scd_internal.differing_sql(d, 'live', '(s.later)', scd_internal.writable_columns(d, d.type2)),
        (SELECT concat_ws(' OR ', 'false', string_agg(CASE WHEN has_column_privilege(d.live_table, lost, 'SELECT')
                                                           THEN format('live.%I IS DISTINCT FROM NULL', lost) ELSE 'true' END, ' OR '))
         FROM unnest(scd_internal.unrecorded_columns(d)) lost),
        d.live_masked, string_agg(format('%L, (s.keyed).%1$I', name), ', '))
    FROM unnest(d.business_key) name
$body$;
COMMENT ON FUNCTION scd_internal.survey_query IS 'a query that locks the live rows of a source, counts its changes, and finds a conflict';

CREATE FUNCTION scd_internal.undo_conflict(live regclass, key jsonb, change text, touched text[], since text[], masked text[], may_lose boolean)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE
        WHEN change = 'removed' THEN CASE WHEN since IS NOT NULL THEN format('Row %s of %s has been added again.', key, live) END
        WHEN since IS NULL THEN format('Row %s of %s has been removed since, or you may not update it.', key, live)
        WHEN change = 'added' AND since <> '{}' OR since && touched THEN format('Column "%s" of row %s of %s has been changed since.',
            (SELECT min(name) FROM unnest(since) name WHERE change = 'added' OR name = ANY (touched)), key, live)
        WHEN change = 'added' AND may_lose
            THEN format('Row %s of %s may have got its key from a removed row, and would lose the columns that are not recorded.', key, live)
        WHEN change = 'changed' AND touched && masked THEN format('It changed masked column "%s" of row %s of %s, whose value was not kept.',
            (SELECT min(name) FROM unnest(masked) name WHERE name = ANY (touched)), key, live) END;
END
$$;
COMMENT ON FUNCTION scd_internal.undo_conflict IS 'why one change cannot be undone, or NULL; "since" has the columns changed since, and is NULL without a live row';

CREATE FUNCTION scd_internal.undoable_histories(at timestamptz) RETURNS TABLE (d scd_internal.dimensions, count_query text, source text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.refuse_undo(at, format('It is older than what history %s keeps.', dimension))
    FROM scd_internal.dimensions WHERE live_table IS NOT NULL AND at <= versions_from;
    SELECT h, scd_internal.seen_events_query(dimension, at), scd_internal.undo_source(h, at)
    FROM scd_internal.dimensions h WHERE live_table IS NOT NULL ORDER BY live_table;
$$;
COMMENT ON FUNCTION scd_internal.undoable_histories IS 'each history, with a query for the events of a time that the caller sees, and their source';

-- Deletions come first and insertions last, which frees unique values before they are needed.
CREATE FUNCTION scd_internal.undo_steps(d scd_internal.dimensions, source text, added bigint, changed bigint, removed bigint, columns text[], fill jsonb)
RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_agg(step), '[]') FROM (VALUES
        (1, added, format('DELETE FROM %s live USING (%s) s WHERE s.change OPERATOR(pg_catalog.=) ''added'' AND %s',
                          d.live_table, source, scd_internal.key_match(d, 'live', '(s.later)'))),
        (2, changed, scd_internal.put_back_sql(d, source, columns)),
        (3, removed, CASE WHEN removed > 0 THEN scd_internal.bring_back_sql(d, source, fill) END)) step(phase, expected, sql)
    WHERE expected > 0
$$;
COMMENT ON FUNCTION scd_internal.undo_steps IS 'the statements that undo a source, each with its phase and the number of rows that it must write';

CREATE FUNCTION scd_internal.undo_statement(steps jsonb) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('WITH %s SELECT ARRAY[%s] OPERATOR(pg_catalog.=) %L', string_agg(format('step_%s AS (%s RETURNING 1)', n, sql), ', '),
                  string_agg(format('(SELECT pg_catalog.count(*) FROM step_%s)', n), ', ' ORDER BY phase, n), array_agg(expected ORDER BY phase, n))
    FROM ROWS FROM (jsonb_to_recordset(steps) AS (phase integer, expected bigint, sql text)) WITH ORDINALITY step(phase, expected, sql, n)
    HAVING count(*) > 0
$$;
COMMENT ON FUNCTION scd_internal.undo_statement IS 'one statement that runs the steps by phase, and says whether each wrote its rows; NULL for none';

-- One row changes only once at a time, so that needs no log.
CREATE FUNCTION scd_internal.require_one_writer(at timestamptz, touched scd_internal.dimensions[], steps jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.refuse_undo(at, CASE
        WHEN count(DISTINCT xid) > 1 THEN 'Several transactions have that time, and their changes cannot be told apart.'
        WHEN bool_or(xid IS NULL) AND (SELECT sum(expected) FROM jsonb_to_recordset(steps) step(expected bigint)) > 1
            THEN format('The audit of %s does not cover that time, so its changes may be those of several transactions.',
                        min(h.dimension::text) FILTER (WHERE xid IS NULL)) END)
    FROM unnest(touched) h, unnest(scd_internal.writers(h.dimension, at)) xid
$$;
COMMENT ON FUNCTION scd_internal.require_one_writer IS 'refuses an undo unless its steps are known to take back just one transaction';

-- A foreign key acts at the end of the statement, when a removed row's unique value may be back in another.
CREATE FUNCTION scd_internal.missing_row_query(d scd_internal.dimensions, at timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT %L FROM (%s) s WHERE s.change OPERATOR(pg_catalog.<>) ''added'' AND NOT EXISTS (SELECT FROM %s live WHERE %s) LIMIT 1',
                  format('A foreign key or a trigger would remove a row that it puts back in %s.', d.live_table),
                  scd_internal.undo_source(d, at), d.live_table, scd_internal.key_match(d, 'live', '(s.earlier)'))
$$;
COMMENT ON FUNCTION scd_internal.missing_row_query IS 'a query for the obstacle, if a row that an undo has put back is not there';

CREATE PROCEDURE scd_undo(transaction text, fill jsonb = NULL)
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    at pg_catalog.timestamptz := scd_internal.transaction_time(transaction);
    touched scd_internal.dimensions[] := '{}';
    steps pg_catalog.jsonb := '[]';
    d scd_internal.dimensions;
    history record;
    survey record;
    seen bigint;
    columns pg_catalog.text[];
    is_whole boolean;
    obstacle pg_catalog.text;
BEGIN
    PERFORM scd_internal.require_fill(fill, NULL);
    FOR history IN SELECT * FROM scd_internal.undoable_histories(at) LOOP
        d := history.d;
        EXECUTE history.count_query INTO seen;
        IF seen OPERATOR(pg_catalog.>) 0 THEN
            EXECUTE scd_internal.survey_query(d, history.source) INTO survey;
            EXECUTE scd_internal.stray_columns_query(d, history.source) INTO columns;
        END IF;
        -- With the rows locked, no new row can come to refer to them.
        PERFORM scd_internal.refuse_undo(at, scd_internal.undo_obstacle(d.dimension, at, seen));
        CONTINUE WHEN seen OPERATOR(pg_catalog.=) 0;
        PERFORM scd_internal.require_unconverted(d, at, fill), scd_internal.refuse_undo(at, survey.conflict);
        steps := pg_catalog.jsonb_concat(steps, scd_internal.undo_steps(d, history.source, survey.added, survey.changed, survey.removed, columns, fill));
        touched := pg_catalog.array_append(touched, d);
    END LOOP;
    IF scd_internal.undo_statement(steps) IS NULL THEN
        RAISE EXCEPTION 'no history holds a change of transaction % that could be undone', transaction USING ERRCODE = 'no_data_found';
    END IF;
    PERFORM scd_internal.require_one_writer(at, touched, steps);
    PERFORM scd_internal.return_to(at OPERATOR(pg_catalog.-) interval '1 microsecond');
    EXECUTE scd_internal.undo_statement(steps) INTO is_whole;
    PERFORM scd_internal.refuse_undo(at, 'A trigger or a policy kept a row from being written.') WHERE NOT is_whole;

    FOREACH d IN ARRAY touched LOOP
        EXECUTE scd_internal.missing_row_query(d, at) INTO obstacle;
        PERFORM scd_internal.refuse_undo(at, obstacle);
        -- A trigger that keeps a total has now counted the undone rows twice.
        EXECUTE scd_internal.stray_columns_query(d, scd_internal.undo_source(d, at)) INTO columns;
        CONTINUE WHEN columns OPERATOR(pg_catalog.=) '{}';
        EXECUTE scd_internal.put_back_sql(d, scd_internal.undo_source(d, at), columns);
    END LOOP;
    PERFORM scd_internal.return_to(NULL);
END
$$;
COMMENT ON PROCEDURE scd_undo IS 'takes back, in all tracked tables, a transaction that scd_activity names; other later edits stay';

CREATE FUNCTION scd_internal.revert_source(d scd_internal.dimensions, business_key jsonb, at timestamptz, fill jsonb) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
    SELECT scd_internal.require_argument('at', at IS NOT NULL), scd_internal.is_kept(d.dimension, d.versions_from, at);
    SELECT scd_internal.require_fill(fill, d.live_table), scd_internal.require_unconverted(d, at, fill);
    SELECT format('SELECT ROW(earlier.*)::%1$s AS earlier, %2$s, '
                  'CASE WHEN EXISTS (SELECT FROM %3$s WHERE %4$s) THEN ''changed'' ELSE ''removed'' END AS change FROM %1$s earlier WHERE %4$s AND %5$s',
                  d.dimension, scd_internal.touched_sql(d, format('%L::pg_catalog.text[]', d.type2), at),
                  d.live_table, scd_internal.key_test(d, revert_source.business_key),
                  scd_internal.valid_at_test(d, format('%L::pg_catalog.timestamptz', at)));
$$;
COMMENT ON FUNCTION scd_internal.revert_source IS 'the source that leads a live row back to its version of a time';

CREATE PROCEDURE scd_revert(live regclass, business_key jsonb, at scd_time, fill jsonb = NULL)
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.tracked(live);
    source pg_catalog.text := scd_internal.revert_source(d, business_key, scd_internal.instant(at, d.time_zone), fill);
    change pg_catalog.text;
    columns pg_catalog.text[];
    written bigint;
BEGIN
    EXECUTE pg_catalog.format('SELECT change FROM (%s) s', source) INTO change;
    EXECUTE scd_internal.stray_columns_query(d, source) INTO columns;
    IF change IS NULL THEN
        RAISE EXCEPTION '% had no row % at that time', d.live_table, business_key USING ERRCODE = 'no_data_found',
            HINT = 'scd_history shows when it was there.';
    ELSIF change OPERATOR(pg_catalog.=) 'removed' THEN
        PERFORM scd_internal.return_to(scd_internal.instant(at, d.time_zone));
        EXECUTE scd_internal.bring_back_sql(d, source, fill);
    ELSIF columns OPERATOR(pg_catalog.<>) '{}' THEN
        EXECUTE scd_internal.put_back_sql(d, source, columns);
    ELSE
        RETURN;
    END IF;
    GET DIAGNOSTICS written = ROW_COUNT;
    PERFORM scd_internal.return_to(NULL);
    IF written OPERATOR(pg_catalog.=) 0 THEN
        RAISE EXCEPTION 'row % of % was not reverted', business_key, d.live_table USING ERRCODE = 'object_not_in_prerequisite_state',
            DETAIL = 'A trigger, a policy or another writer kept it from being written.';
    END IF;
END
$$;
COMMENT ON PROCEDURE scd_revert IS 'gives one live row its values of a time, and brings it back if it was deleted';
