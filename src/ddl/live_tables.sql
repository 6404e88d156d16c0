-- Following DDL on a tracked table, or on its history.

CREATE FUNCTION scd_internal.follow_live_rename(d scd_internal.dimensions, former text, present text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF former = ANY (d.live_columns || d.live_masked) THEN
        PERFORM scd_internal.lock_table(d.dimension, readers_too => true);
        UPDATE scd_internal.dimensions SET live_columns = '{}', live_masked = '{}' WHERE dimension = d.dimension;
        PERFORM scd_internal.make_way(d.dimension, present);
        PERFORM scd_internal.set_aside(d.dimension, name, present) FROM scd_internal.former_columns(d, former) name;
        EXECUTE format('ALTER TABLE %s RENAME %I TO %I', d.dimension, former, present);
    END IF;
    -- The former name stays listed, for whichever column takes it next.
    UPDATE scd_internal.dimensions
    SET live_actor = CASE live_actor WHEN former THEN present ELSE live_actor END,
        live_columns = array_replace(d.live_columns, former, present), live_masked = array_replace(d.live_masked, former, present),
        live_excluded = live_excluded || ARRAY(SELECT present WHERE scd_internal.matches(former, live_excluded) > scd_internal.matches(present, live_excluded)),
        live_masks = live_masks || ARRAY(SELECT present WHERE scd_internal.matches(former, live_masks) > scd_internal.matches(present, live_masks))
    WHERE dimension = d.dimension;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_live_rename IS 'renames a column of a history as the live one was renamed';

CREATE FUNCTION scd_internal.require_tracked_columns(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55000', format('cannot change column "%s" of history %s', name, d.dimension),
                             hint => format('Alter %s, and its history follows.', d.live_table))
    FROM (SELECT name, definition FROM scd_internal.trackable_columns(d.live_table) WHERE name = ANY (d.live_columns)
          UNION SELECT unnest(d.live_masked), 'timestamp with time zone' WHERE d.live_table IS NOT NULL AND d.live_columns <> '{}'
          EXCEPT SELECT name, definition FROM scd_internal.columns(d.dimension)) changed
$$;
COMMENT ON FUNCTION scd_internal.require_tracked_columns IS 'refuses DDL on a history that parts it from its live table';

-- A migration may be without any key for a while. A dump adds the keys in any order.
CREATE FUNCTION scd_internal.follow_live_key(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key text[] := (SELECT columns FROM scd_internal.unique_keys(d.live_table) WHERE is_primary);
    former text[] := ARRAY(SELECT unnest(d.business_key) EXCEPT SELECT unnest(key));
    settings jsonb;
    has_readers boolean;
    handovers text;
    reason text;
BEGIN
    IF key IS NULL OR NOT current_setting('check_function_bodies')::boolean
       OR EXISTS (SELECT FROM scd_internal.unique_keys(d.live_table) WHERE columns <@ d.business_key AND columns @> d.business_key)
    THEN
        RETURN;
    END IF;
    PERFORM scd_internal.require_recorded_key(key, ARRAY(SELECT unnest(key) EXCEPT SELECT unnest(d.live_columns)));
    settings := scd_internal.settings(d) || jsonb_build_object('business_key', key,
        'type1', ARRAY(SELECT unnest(d.type1) EXCEPT SELECT unnest(key)), 'type1_all', ARRAY(SELECT unnest(d.type1_all) EXCEPT SELECT unnest(key)),
        'type2', ARRAY(SELECT unnest(d.type2 || former) EXCEPT SELECT unnest(key)));
    handovers := scd_internal.handovers_by_key(d, key);
    UPDATE scd_internal.dimensions SET (live_table, live_columns) = (NULL, '{}') WHERE dimension = d.dimension;
    has_readers := EXISTS (SELECT FROM scd_internal.readers(d));
    BEGIN
        PERFORM scd_internal.fail('2BP01', format('%s is linked to it by its present key', fact)) FROM scd_internal.links WHERE dimension = d.dimension;
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_unregister', d.dimension, '{}');
        PERFORM scd_internal.drop_exclusion_guards(d);
        PERFORM scd_internal.execute(ARRAY(
            SELECT format('ALTER TABLE %s ALTER %I DROP NOT NULL', d.dimension, name) FROM unnest(former) name
            UNION ALL
            SELECT format('DROP INDEX %s', indexrelid::regclass) FROM scd_internal.btrees_on(d.dimension, d.business_key || d.valid_from) WHERE NOT indisunique));
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_register', d.dimension, settings);
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR object_not_in_prerequisite_state OR feature_not_supported
                   OR dependent_objects_still_exist THEN
        GET STACKED DIAGNOSTICS reason = PG_EXCEPTION_DETAIL;
        RAISE EXCEPTION 'history % cannot take the new key (%) of %', d.dimension, scd_internal.quoted(key), d.live_table
            USING ERRCODE = 'feature_not_supported', DETAIL = concat_ws(': ', SQLERRM, nullif(reason, '')),
                  HINT = format('Keep a unique index on (%s). Or call scd_untrack first, and then track into a new history.', scd_internal.quoted(d.business_key));
    END;
    UPDATE scd_internal.dimensions
    SET (live_table, live_columns, live_partitions, added_columns, keep_audit, keep_marks, keep_versions) =
        (d.live_table, d.live_columns, d.live_partitions, d.added_columns, d.keep_audit, d.keep_marks, d.keep_versions)
    WHERE dimension = d.dimension;
    PERFORM scd_internal.as_owner(changes_table, format($sql$INSERT INTO %s VALUES (0, -2, 't', %s, %L) ON CONFLICT (revision, chunk)
                                                             DO UPDATE SET (columns, lines) = (excluded.columns, excluded.lines)$sql$,
                                                        changes_table, cardinality(key) + 1, handovers))
    FROM scd_internal.registered(d.dimension) WHERE handovers IS NOT NULL;
    PERFORM scd_internal.follow_rights(d.live_table);
    IF has_readers THEN
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_create_views', d.dimension, '{}');
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_live_key IS 'registers a history anew with a primary key that has taken the place of its own key, if its past allows';

CREATE FUNCTION scd_internal.note_live_rewrite() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Whatever its reason, a rewrite takes a new column's default out of the catalog.
    SELECT set_config('scd_ddl.rewritten_' || live_table::oid, 'on', true) FROM scd_internal.dimensions
    WHERE live_table IN (pg_event_trigger_table_rewrite_oid(), pg_partition_root(pg_event_trigger_table_rewrite_oid()))
$$;
COMMENT ON FUNCTION scd_internal.note_live_rewrite IS 'remembers, until the end of the command, that the values of a tracked table are being rewritten';

-- USING may read anything, so it is only tried on the past, and one that fails there is no cast.
CREATE FUNCTION scd_internal.is_converted(d scd_internal.dimensions, live record) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
DECLARE
    clause text;
    differs boolean := true;
BEGIN
    SELECT scd_internal.conversion(command, live.name, ARRAY(SELECT generate_series(1, relnatts))::smallint[], d.live_table) INTO clause
    FROM pg_event_trigger_ddl_commands() JOIN pg_class ON oid = objid
    WHERE objid = d.live_table AND live.name = ANY (scd_internal.retyped_columns(command));
    IF clause IS NULL THEN
        RETURN false;
    ELSIF row_security_active(d.dimension) THEN
        UPDATE scd_internal.dimensions SET live_columns = '{}' WHERE dimension = d.dimension;
        EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', d.dimension);
    END IF;
    EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE to_jsonb((%s)::%s) IS DISTINCT FROM to_jsonb(%s))', d.dimension, clause, live.type_sql,
                   (SELECT scd_internal.lossless_conversion(d.dimension, name, format_type(type, typmod), live.type_sql)
                    FROM scd_internal.columns(d.dimension) WHERE name = live.name)) INTO differs;
    RAISE EXCEPTION 'the trial leaves no trace';
EXCEPTION
    -- These say nothing of the clause.
    WHEN lock_not_available OR transaction_rollback OR insufficient_resources OR system_error THEN RAISE;
    WHEN OTHERS THEN RETURN differs;
END
$$;
COMMENT ON FUNCTION scd_internal.is_converted IS 'whether the current command has a USING for a live column that would do more to some version than cast it';

CREATE FUNCTION scd_internal.follow_live_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    touched regclass[] := ARRAY(SELECT coalesce(pg_partition_root(objid), objid) FROM pg_event_trigger_ddl_commands()
                                WHERE classid = 'pg_class'::regclass);
    d scd_internal.dimensions;
    note text;
    rewritten boolean;
    converts boolean;
    converted text[];
    added text[];
BEGIN
    FOR d IN SELECT * FROM scd_internal.dimensions WHERE dimension = ANY (touched) AND live_table <> ALL (touched) LOOP
        PERFORM scd_internal.require_tracked_columns(d);
        PERFORM scd_internal.fail('55000', format('history %s must have the owner of its live table', d.dimension),
                                  hint => format('Alter %s, and its history follows.', d.live_table))
        FROM pg_class WHERE oid IN (d.dimension, d.live_table) AND d.live_columns <> '{}' HAVING min(relowner) <> max(relowner);
    END LOOP;
    FOR d IN SELECT * FROM scd_internal.dimensions WHERE live_table = ANY (touched) LOOP
        note := 'scd_ddl.rewritten_' || d.live_table::oid;
        rewritten := current_setting(note, true) IS NOT DISTINCT FROM 'on';
        PERFORM set_config(note, '', true) WHERE rewritten;
        PERFORM scd_internal.follow_live_rename(d, former, present) FROM scd_internal.renamed_columns() WHERE relation = d.live_table;
        -- Without partitions there is nothing to rewrite, but there may be a past.
        converts := rewritten OR NOT EXISTS (SELECT FROM scd_internal.partition_tree(d.live_table) WHERE is_leaf);
        converted := ARRAY(SELECT name FROM scd_internal.trackable_columns(d.live_table) live
                           WHERE converts AND name = ANY (d.live_columns) AND scd_internal.is_converted(d, live));
        added := scd_internal.follow_live_definition(scd_internal.registered(d.dimension), converts, adopts => false,
            renamed => ARRAY(SELECT present FROM scd_internal.renamed_columns() WHERE relation = d.live_table));
        added := added || scd_internal.renew_converted(scd_internal.registered(d.dimension), ARRAY(SELECT unnest(converted) EXCEPT SELECT unnest(added)));
        IF scd_internal.follow_live_partitions(d, ARRAY(
            SELECT objid::regclass FROM pg_event_trigger_ddl_commands() WHERE command_tag = 'CREATE TABLE')) OR rewritten
        THEN
            PERFORM scd_internal.catch_up(d.dimension, added, NULL);
        END IF;
        PERFORM scd_internal.follow_live_owner(d), scd_internal.follow_live_key(scd_internal.registered(d.dimension));
    END LOOP;
    PERFORM scd_internal.fail('0A000', format('tracked table %s cannot become a partition', live_table),
                              hint => 'Call scd_untrack first, and then track the partitioned table into the same history.')
    FROM scd_internal.dimensions WHERE live_table IS NOT NULL AND live_table <> pg_partition_root(live_table) AND touched <> '{}';
    PERFORM scd_internal.fail('0A000', format('tracked table %s cannot %s', live_table,
                                              CASE WHEN reloftype <> 0 THEN 'become a typed table' ELSE 'take part in table inheritance' END),
                              hint => 'Call scd_untrack first.')
    FROM scd_internal.dimensions JOIN pg_class ON oid = live_table
    WHERE live_table = ANY (touched) AND reloftype <> 0
       OR relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = ANY (touched) AND live_table IN (inhrelid, inhparent));
END
$$;
COMMENT ON FUNCTION scd_internal.follow_live_tables IS 'keeps histories in step with the current command on their live tables';

CREATE FUNCTION scd_internal.follow_foreign_keys() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.index_foreign_keys(d, only_if_small => true) FROM scd_internal.dimensions d
    WHERE format = scd_internal.stored_format() AND current_setting('check_function_bodies')::boolean AND live_table IN (
        SELECT coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = objid), objid) FROM pg_event_trigger_ddl_commands()
        WHERE classid = 'pg_class'::regclass AND command_tag IN ('CREATE INDEX', 'ALTER TABLE'));
END
$$;
COMMENT ON FUNCTION scd_internal.follow_foreign_keys IS 'indexes in a history the foreign keys that the current command gave its live table; a dump brings its own';

CREATE FUNCTION scd_internal.dropped_live_columns() RETURNS TABLE (history regclass, name text, is_live boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dimension, address_names[3], objid = live_table
    FROM pg_event_trigger_dropped_objects() JOIN scd_internal.dimensions ON objid IN (live_table, dimension)
    WHERE object_type = 'table column' AND address_names[3] = ANY (live_columns || live_masked)
$$;
COMMENT ON FUNCTION scd_internal.dropped_live_columns IS 'the tracked and masked columns that the current command dropped, from either table';

-- As definer, since a drop can cascade from another role's schema or type.
CREATE FUNCTION scd_internal.forget_dropped_live() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped record;
BEGIN
    FOR dropped IN SELECT * FROM scd_internal.dropped_live_columns() WHERE is_live LOOP
        UPDATE scd_internal.dimensions
        SET live_columns = array_remove(live_columns, dropped.name), live_masked = array_remove(live_masked, dropped.name),
            live_until = live_until || scd_internal.recorded_from_now(ARRAY[dropped.name])
        WHERE dimension = dropped.history;
    END LOOP;
    UPDATE scd_internal.dimensions SET (live_table, live_columns, live_partitions) = (NULL, '{}', '{}')
    WHERE live_table = ANY (ARRAY(SELECT objid FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table'));
END
$$;
COMMENT ON FUNCTION scd_internal.forget_dropped_live IS 'takes dropped live tables and their dropped columns out of the catalog';

CREATE FUNCTION scd_internal.follow_live_drops() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables regclass[] := ARRAY(SELECT objid FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table');
    histories regclass[];
    names text[];
    d scd_internal.dimensions;
BEGIN
    IF NOT EXISTS (SELECT FROM scd_internal.dimensions WHERE live_table IS NOT NULL) THEN
        RETURN;
    END IF;
    PERFORM scd_internal.fail('2BP01', format('cannot drop column "%s", which is part of the key of history %s', name, history),
                              hint => 'Give the table its new primary key first, or call scd_untrack.')
    FROM scd_internal.dropped_live_columns() WHERE is_live AND name = ANY ((scd_internal.registered(history)).business_key);
    PERFORM scd_internal.fail('2BP01', format('cannot drop column "%s" of history %s, which holds its past values', name, history),
                              hint => 'Drop the column of the live table first. The history then keeps values of your own types as text; alter others to text yourself.')
    FROM scd_internal.dropped_live_columns() JOIN scd_internal.dimensions ON dimension = history
    WHERE NOT ARRAY[dimension, live_table] && tables GROUP BY history, name HAVING count(*) > 1;
    SELECT array_agg(history), array_agg(name) INTO histories, names
    FROM scd_internal.dropped_live_columns() WHERE is_live AND name = ANY ((scd_internal.registered(history)).live_columns);
    PERFORM scd_internal.forget_dropped_live();

    PERFORM scd_internal.fail('2BP01', format('cannot drop the history of tracked table %s', live_table), hint => 'Call scd_untrack first.')
    FROM scd_internal.dimensions WHERE dimension = ANY (tables) AND scd_internal.is_recording(live_table);
    PERFORM scd_internal.require_tracked_columns(scd_internal.registered(history)) FROM scd_internal.dropped_live_columns();
    PERFORM scd_internal.retire_column(history, name)
    FROM unnest(histories, names) dropped(history, name) JOIN pg_class ON oid = history WHERE pg_has_role(relowner, 'USAGE');
    FOR d IN SELECT * FROM scd_internal.dimensions WHERE live_partitions && tables AND scd_internal.is_recording(live_table) LOOP
        PERFORM scd_internal.follow_live_partitions(d, created => '{}');
        PERFORM scd_internal.catch_up(d.dimension, NULL, NULL);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_live_drops IS 'keeps histories in step with dropped live tables, columns and partitions';
