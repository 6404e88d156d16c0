-- Bringing a history in line with its live table.
--
-- The catalog row names the live table's columns and partitions as they were last seen. As in
-- follow_tables.sql, a step acts only on a difference, and so does nothing during a restore.

-- Domains are left out: past values need not meet their checks, and a lost column is null.
CREATE FUNCTION scd_internal.trackable_columns(live regclass)
RETURNS TABLE (name text, number smallint, type regtype, type_sql text, definition text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE layer(name, number, type, typmod, collation_id) AS (
        SELECT attname::text, attnum, atttypid, atttypmod, attcollation FROM pg_attribute
        WHERE attrelid = live AND attnum > 0 AND NOT attisdropped AND attgenerated <> 'v'
        UNION ALL
        SELECT name, number, typbasetype, typtypmod, collation_id FROM layer JOIN pg_type ON oid = type AND typtype = 'd')
    SELECT name, number, type::regtype, format_type(type, typmod),
           concat(format_type(type, typmod), ' COLLATE ' || nullif(collation_id, 0)::regcollation::text)
    FROM layer JOIN pg_type ON oid = type AND typtype <> 'd' ORDER BY number
$$;
COMMENT ON FUNCTION scd_internal.trackable_columns IS 'the stored columns of a live table, with the type that each has in its history';

CREATE FUNCTION scd_internal.recorded_from_now(columns text[]) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
    SELECT coalesce(jsonb_object_agg(name, clock_timestamp()), '{}') FROM unnest(columns) name
$$;
COMMENT ON FUNCTION scd_internal.recorded_from_now IS 'the entries of live_since or live_until for columns that have just come or gone';

CREATE FUNCTION scd_internal.set_aside(history regclass, name text, stem text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    aside text;
BEGIN
    WHILE octet_length(stem) > current_setting('max_identifier_length')::integer - 9 LOOP
        stem := left(stem, -1);
    END LOOP;
    SELECT candidate INTO aside
    FROM generate_series(1, 1600) n, concat(stem, '_old', nullif(n, 1)) candidate
    WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attname = candidate::name
                      AND attrelid IN (history, (scd_internal.registered(history)).live_table))
    ORDER BY n LIMIT 1;
    EXECUTE format('ALTER TABLE %s RENAME %I TO %I', history, name, aside);
    RETURN aside;
END
$$;
COMMENT ON FUNCTION scd_internal.set_aside IS 'gives a column of a history a name that neither table uses, and returns it';

CREATE FUNCTION scd_internal.make_way(history regclass, wanted text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(history);
BEGIN
    IF wanted = ANY (d.type1 || d.type1_all || d.type2) THEN
        RAISE NOTICE 'the past values of the former column "%" are now in column "%" of history %',
            wanted, scd_internal.set_aside(history, wanted, wanted), history;
    ELSIF EXISTS (SELECT FROM scd_internal.columns(history) WHERE name = wanted) THEN
        RAISE EXCEPTION 'column "%" has another use in history %', wanted, history USING ERRCODE = 'duplicate_column',
            HINT = format('Exclude that name, or first run ALTER TABLE %s RENAME %I TO %I, and adapt the queries that use it.',
                          history, wanted, 'scd_' || wanted);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.make_way IS 'frees a name in a history that a former live column had, and refuses one that has another use';

CREATE FUNCTION scd_internal.with_copies(history regclass, original text) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT original
    UNION ALL
    SELECT name FROM scd_internal.derived_columns((scd_internal.registered(history)).derived) WHERE source = original
$$;
COMMENT ON FUNCTION scd_internal.with_copies IS 'a column and those derived from it, which change their type together';

-- A migration that stops using its own type drops that next.
CREATE FUNCTION scd_internal.retire_column(history regclass, retired text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored record;
BEGIN
    UPDATE scd_internal.dimensions SET live_until = live_until || scd_internal.recorded_from_now(ARRAY[retired]) WHERE dimension = history;
    FOR stored IN SELECT * FROM scd_internal.columns(history) JOIN pg_type ON oid = type WHERE name = retired LOOP
        IF stored.not_null THEN
            EXECUTE format('ALTER TABLE %s ALTER %I DROP NOT NULL', history, retired);
        END IF;
        IF stored.typnamespace <> 'pg_catalog'::regnamespace AND NOT EXISTS (
            SELECT FROM pg_depend WHERE (classid, deptype) = ('pg_type'::regclass, 'e') AND objid IN (stored.oid, stored.typelem))
        THEN
            EXECUTE format('ALTER TABLE %s %s', history, (
                SELECT string_agg(format('ALTER %I DROP DEFAULT, ALTER %1$I TYPE text', name), ', ')
                FROM scd_internal.with_copies(history, retired) name));
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.retire_column IS 'lets a column that the live table has lost be null, and keeps values of the user''s own types as text';

CREATE FUNCTION scd_internal.lossless_conversion(history regclass, name text, old_type text, new_type text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
DECLARE
    route text;
    loses boolean;
BEGIN
    FOREACH route IN ARRAY ARRAY['', '::text'] LOOP
        BEGIN
            EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE to_jsonb(%I) IS DISTINCT FROM to_jsonb(%2$I%3$s::%4$s%3$s::%5$s))',
                           history, name, route, new_type, old_type) INTO loses;
            RETURN CASE WHEN NOT loses THEN format('%I%s::%s', name, route, new_type) END;
        EXCEPTION
            WHEN cannot_coerce THEN CONTINUE;
            WHEN data_exception OR integrity_constraint_violation THEN RETURN NULL;
        END;
    END LOOP;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.lossless_conversion IS 'SQL that converts a column, if all its values survive the way there and back; else NULL';

-- The caller has taken the column out of live_columns.
CREATE FUNCTION scd_internal.renew_column(d scd_internal.dimensions, live record) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    aside text;
BEGIN
    IF live.name = ANY (d.business_key) THEN
        RAISE EXCEPTION 'the keys in history % cannot be converted to type % as those of its live table were', d.dimension, live.type_sql
            USING ERRCODE = 'feature_not_supported', HINT = 'Call scd_untrack first, and then track into a new history.';
    END IF;
    aside := scd_internal.set_aside(d.dimension, live.name, live.name);
    PERFORM scd_internal.retire_column(d.dimension, aside);
    PERFORM scd_internal.add_to_history(d, live, with_default => false);
    UPDATE scd_internal.dimensions
    SET type1 = array_remove(type1, live.name) || ARRAY(SELECT live.name WHERE aside = ANY (type1)),
        type1_all = array_remove(type1_all, live.name) || ARRAY(SELECT live.name WHERE aside = ANY (type1_all)),
        type2 = array_remove(type2, live.name) || ARRAY(SELECT live.name WHERE aside = ANY (type2))
    WHERE dimension = d.dimension;
    RAISE NOTICE 'the past values of column "%" stay in column "%" of history %', live.name, aside, d.dimension
        USING DETAIL = format('A cast to %s does not convert them as the live ones were.', live.type_sql);
END
$$;
COMMENT ON FUNCTION scd_internal.renew_column IS 'keeps the past of a column under another name, and gives its name and role to an empty one';

CREATE FUNCTION scd_internal.renew_converted(d scd_internal.dimensions, converted text[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF converted <> '{}' THEN
        PERFORM scd_internal.lock_table(d.dimension, readers_too => true);
        UPDATE scd_internal.dimensions SET live_columns = '{}' WHERE dimension = d.dimension;
        PERFORM scd_internal.renew_column(d, live) FROM scd_internal.trackable_columns(d.live_table) live WHERE name = ANY (converted);
        UPDATE scd_internal.dimensions SET live_columns = d.live_columns, live_since = live_since || scd_internal.recorded_from_now(converted)
        WHERE dimension = d.dimension;
    END IF;
    RETURN converted;
END
$$;
COMMENT ON FUNCTION scd_internal.renew_converted IS 'renews these columns, and returns them';

-- Without a rewrite the new type holds every value of the old one.
CREATE FUNCTION scd_internal.retype_history(d scd_internal.dimensions, live record, rewritten boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored record;
    is_assignable boolean;
    fits boolean;
    changes text;
BEGIN
    SELECT * INTO stored FROM scd_internal.columns(d.dimension) WHERE name = live.name;
    is_assignable := NOT rewritten OR stored.type = live.type
        OR EXISTS (SELECT FROM pg_cast WHERE (castsource, casttarget) = (stored.type, live.type) AND castcontext <> 'e');
    SELECT bool_and(conversion IS NOT NULL),
           string_agg(format(CASE WHEN is_assignable THEN 'ALTER %I TYPE %s' ELSE 'ALTER %I DROP DEFAULT, ALTER %1$I TYPE %s USING %s' END,
                             name, live.definition, conversion), ', ')
    INTO fits, changes
    FROM (SELECT name, CASE WHEN rewritten THEN scd_internal.lossless_conversion(
                     d.dimension, name, format_type(stored.type, stored.typmod), live.type_sql) ELSE '' END
          FROM scd_internal.with_copies(d.dimension, live.name) name) converted(name, conversion);
    IF NOT fits THEN
        PERFORM scd_internal.renew_column(d, live);
    ELSE
        EXECUTE format('ALTER TABLE %s %s', d.dimension, changes);
    END IF;
    RETURN fits;
END
$$;
COMMENT ON FUNCTION scd_internal.retype_history IS 'gives a column of a history the type of the live one, or renews it and returns false';

-- A constant default is given to every version, so that the history is no more rewritten than the table was.
CREATE FUNCTION scd_internal.add_to_history(d scd_internal.dimensions, live record, with_default boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 SET datestyle = 'ISO' AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ADD %I %s %s', d.dimension, live.name, live.definition, (
        SELECT format('DEFAULT %L', array_to_string(attmissingval, ''))
        FROM scd_internal.partition_tree(d.live_table) JOIN pg_attribute ON attrelid = member
        WHERE with_default AND attname = live.name::name AND atthasmissing LIMIT 1));
END
$$;
COMMENT ON FUNCTION scd_internal.add_to_history IS 'gives a history a column of its live table';

CREATE FUNCTION scd_internal.attach_tracking(live regclass, only_on regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    member record;
BEGIN
    FOR member IN
        SELECT relation, array_agg(name) AS names, array_agg(t.definition) FILTER (WHERE enabled IS NULL AND NOT is_inherited) AS definitions
        FROM scd_internal.tracking_triggers(live) t WHERE enabled IS DISTINCT FROM 'A' AND relation = ANY (only_on)
        GROUP BY relation ORDER BY relation <> live
    LOOP
        PERFORM scd_internal.execute(member.definitions);
        PERFORM scd_internal.enable_always(member.relation, member.names);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.attach_tracking IS 'creates and enables the triggers of these members of a tracked table';

CREATE FUNCTION scd_internal.detach_tracking(members regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(array_agg(format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass))) FROM pg_trigger
    WHERE tgrelid = ANY (members) AND tgparentid = 0
      AND tgfoid IN ('scd_internal.track_row'::regproc, 'scd_internal.track_end'::regproc, 'scd_internal.track_truncate'::regproc)
$$;
COMMENT ON FUNCTION scd_internal.detach_tracking IS 'drops the tracking triggers of these tables';

-- Returns whether rows may have come or gone.
CREATE FUNCTION scd_internal.follow_live_partitions(d scd_internal.dimensions, created regclass[]) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    members regclass[] := ARRAY(SELECT member FROM scd_internal.partition_tree(d.live_table) WHERE member <> d.live_table);
    added regclass[] := ARRAY(SELECT unnest(members) EXCEPT SELECT unnest(d.live_partitions));
    removed regclass[] := ARRAY(SELECT unnest(d.live_partitions) EXCEPT SELECT unnest(members));
BEGIN
    IF added <> '{}' OR removed <> '{}' THEN
        UPDATE scd_internal.dimensions
        SET live_partitions = ARRAY(SELECT unnest(live_partitions || added) EXCEPT SELECT unnest(removed) ORDER BY 1)
        WHERE dimension = d.dimension;
        PERFORM scd_internal.detach_tracking(ARRAY(SELECT m FROM unnest(removed) m WHERE NOT scd_internal.is_recording(m)));
        PERFORM scd_internal.attach_tracking(d.live_table, added);
    END IF;
    RETURN removed <> '{}' OR NOT added <@ created;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_live_partitions IS 'equips new partitions of a tracked table, and releases detached ones';

-- Returns the columns that the history lacked. "adopts" is for scd_track, which cannot know what has happened.
CREATE FUNCTION scd_internal.follow_live_columns(d scd_internal.dimensions, rewritten boolean, adopts boolean) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text[] := ARRAY(SELECT name FROM scd_internal.trackable_columns(d.live_table)
                           WHERE NOT scd_internal.matches(name, d.live_excluded || d.live_masks));
    added text[] := '{}';
    is_screened boolean := row_security_active(d.dimension);
    live record;
BEGIN
    IF wanted <@ d.live_columns AND wanted @> d.live_columns AND NOT EXISTS (
        SELECT name, definition FROM scd_internal.trackable_columns(d.live_table) WHERE name = ANY (wanted)
        EXCEPT SELECT name, definition FROM scd_internal.columns(d.dimension))
    THEN
        RETURN added;
    END IF;
    PERFORM scd_internal.lock_table(d.dimension, readers_too => true);
    -- Meanwhile no column is tracked, so that the history's own DDL is not refused.
    UPDATE scd_internal.dimensions SET live_columns = '{}' WHERE dimension = d.dimension;
    -- A cast must be tried on the versions that policies hide too.
    IF is_screened THEN
        EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', d.dimension);
    END IF;
    PERFORM scd_internal.retire_column(d.dimension, name) FROM unnest(d.live_columns) name WHERE name <> ALL (wanted);
    FOR live IN SELECT * FROM scd_internal.trackable_columns(d.live_table) WHERE name = ANY (wanted) LOOP
        IF NOT adopts AND live.name <> ALL (d.live_columns) THEN
            PERFORM scd_internal.make_way(d.dimension, live.name);
        END IF;
        CONTINUE WHEN EXISTS (SELECT FROM scd_internal.columns(d.dimension) WHERE (name, definition) = (live.name, live.definition));
        IF EXISTS (SELECT FROM scd_internal.columns(d.dimension) WHERE name = live.name) THEN
            CONTINUE WHEN scd_internal.retype_history(d, live, rewritten);
        ELSE
            PERFORM scd_internal.add_to_history(d, live, with_default => NOT rewritten);
        END IF;
        added := added || live.name;
    END LOOP;
    IF is_screened THEN
        EXECUTE format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', d.dimension);
    END IF;
    -- A column that would be unmanaged could not follow the live one.
    UPDATE scd_internal.dimensions
    SET live_columns = wanted, live_since = live_since || scd_internal.recorded_from_now(added),
        type2 = ARRAY(SELECT name FROM scd_internal.columns(dimension)
                      WHERE name = ANY (type2) OR name = ANY (wanted) AND name <> ALL (business_key || type1 || type1_all))
    WHERE dimension = d.dimension;
    RETURN added;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_live_columns IS 'gives a history the columns and types of its live table';

CREATE FUNCTION scd_internal.follow_live_owner(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(array_agg(format('ALTER TABLE %s OWNER TO %s', member, live.relowner::regrole)))
    FROM pg_class live, scd_internal.partition_tree(d.dimension) JOIN pg_class history ON history.oid = member
    WHERE live.oid = d.live_table AND history.relowner <> live.relowner;
    SELECT scd_internal.execute(array_agg(format('ALTER TABLE %s SET LOGGED', member))) FROM scd_internal.partition_tree(d.dimension)
    WHERE is_leaf AND scd_internal.is_unlogged(d.dimension) AND NOT scd_internal.is_unlogged(d.live_table);
$$;
COMMENT ON FUNCTION scd_internal.follow_live_owner IS 'gives a history the owner of its live table, and makes it at least as durable';
