-- Ending a registration, and taking up what it has left.
--
-- The side tables wait in scd_internal.unregistered, with the audit paused. They follow their table
-- as before, and go when it does.

CREATE FUNCTION scd_internal.as_dimension(u scd_internal.unregistered) RETURNS scd_internal.dimensions
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    SELECT u.dimension, ARRAY(SELECT u.audit_columns[slot + 1] FROM unnest(u.key_slots) slot), u.side_schema, u.audit_columns, u.audit_pause,
           u.marks_table, u.state_table, u.log_table, u.changes_table, u.rejects_table, u.members_table
    INTO d.dimension, d.business_key, d.side_schema, d.audit_columns, d.audit_pause,
         d.marks_table, d.state_table, d.log_table, d.changes_table, d.rejects_table, d.members_table;
    RETURN d;
END
$$;
COMMENT ON FUNCTION scd_internal.as_dimension IS 'the key and side tables of a former dimension; a key column that was dropped is NULL';

CREATE FUNCTION scd_internal.side_table_holders() RETURNS SETOF scd_internal.dimensions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY TABLE scd_internal.dimensions UNION ALL SELECT kept.* FROM scd_internal.unregistered u, scd_internal.as_dimension(u) kept;
END
$$;
COMMENT ON FUNCTION scd_internal.side_table_holders IS 'the present and former dimensions';

CREATE FUNCTION scd_internal.lasting_fields(entry jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_object_agg(key, value) FROM jsonb_each(entry)
    WHERE key IN ('versions_from', 'pruned_before', 'live_excluded', 'live_masks', 'live_masked', 'live_actor', 'live_since', 'live_until')
$$;
COMMENT ON FUNCTION scd_internal.lasting_fields IS 'the fields of a catalog row that tell of the stored rows, and so outlast a registration';

CREATE FUNCTION scd_internal.keep_side_tables(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    side regclass;
BEGIN
    INSERT INTO scd_internal.unregistered
    VALUES (d.dimension, scd_internal.slots(d, d.business_key), (scd_internal.slots(d, ARRAY[d.valid_from]))[1], d.side_schema,
            d.audit_columns, d.audit_from, d.audit_from_at, d.audit_from_reason, d.audit_pause, d.audit_paused_at,
            d.marks_table, d.state_table, d.log_table, d.changes_table, d.rejects_table, d.members_table,
            scd_internal.lasting_fields(to_jsonb(d)));
    FOREACH side IN ARRAY scd_internal.verified_side_tables(d) LOOP
        IF side = d.log_table THEN
            EXECUTE format('DELETE FROM %s WHERE revision < 0', side);
        END IF;
        -- Or these would stand in the way of DROP EXTENSION.
        PERFORM scd_internal.set_policy(side, 'scd_own_work', false, NULL);
        EXECUTE (SELECT string_agg(format('ALTER TRIGGER %I ON %s DEPENDS ON EXTENSION scd', tgname, side), '; ') FROM pg_trigger
                 WHERE (tgrelid, tgfoid) = (side, 'scd_internal.protect_side_table'::regproc));
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.keep_side_tables IS 'sets the side tables of a former dimension aside';

CREATE FUNCTION scd_unregister(dimension regclass, purge boolean = false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET citus.enable_unsafe_triggers = on AS $$
DECLARE
    relation ALIAS FOR dimension;
    d scd_internal.dimensions;
    kept scd_internal.unregistered;
BEGIN
    PERFORM scd_internal.require_argument('purge', purge IS NOT NULL);
    -- A table that was restored without its catalog row has only triggers to lose.
    IF NOT EXISTS (SELECT FROM scd_internal.present_triggers(relation))
       AND NOT EXISTS (SELECT FROM scd_internal.unregistered u WHERE u.dimension = relation AND purge) THEN
        PERFORM scd_internal.registered(relation);
    END IF;
    PERFORM scd_internal.drop_readers(relation);
    PERFORM scd_internal.lock_table(relation, readers_too => true);
    PERFORM scd_internal.require_untracked(relation);
    PERFORM scd_internal.require_unsharded(relation, 'scd_unregister without purge') WHERE NOT purge;
    IF scd_internal.is_registered(relation) AND NOT purge THEN
        PERFORM scd_internal.registered(relation);
        BEGIN
            PERFORM scd_internal.pause_capture(relation, 'the table was not registered');
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
            PERFORM scd_internal.stop_capture(relation, 'its registration was damaged');
        END;
    END IF;
    DELETE FROM scd_internal.dimensions stored WHERE stored.dimension = relation RETURNING * INTO d;
    PERFORM scd_internal.drop_side_tables(scd_internal.verified_shard_tables(d));
    PERFORM scd_internal.detach_triggers(relation);
    IF d.triggers THEN
        PERFORM scd_internal.drop_open_version_index(d);
    END IF;
    IF purge THEN
        DELETE FROM scd_internal.unregistered u WHERE u.dimension = relation RETURNING * INTO kept;
        PERFORM scd_internal.drop_side_tables(scd_internal.verified_side_tables(CASE WHEN FOUND THEN scd_internal.as_dimension(kept) ELSE d END));
        PERFORM scd_internal.make_guards_portable(relation);
    ELSIF d.dimension IS NOT NULL THEN
        PERFORM scd_internal.keep_side_tables(d);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_unregister IS 'makes a dimension a plain table; its marks and audit wait for the next registration, unless they are purged';

CREATE FUNCTION scd_internal.with_kept_tables(d scd_internal.dimensions) RETURNS scd_internal.dimensions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former scd_internal.dimensions := (SELECT scd_internal.as_dimension(u) FROM scd_internal.unregistered u WHERE dimension = d.dimension);
BEGIN
    IF former.business_key <> d.business_key THEN
        RAISE NOTICE 'the marks of % are dropped, because they are of another business key', d.dimension;
        PERFORM scd_internal.drop_side_tables(ARRAY[relation]) FROM scd_internal.side_table_kinds(former)
        WHERE kind IN ('marks', 'members') AND relation = ANY (scd_internal.verified_side_tables(former));
    END IF;
    SELECT marks_table, state_table, log_table, changes_table, rejects_table, members_table
    INTO d.marks_table, d.state_table, d.log_table, d.changes_table, d.rejects_table, d.members_table
    FROM scd_internal.unregistered WHERE dimension = d.dimension;
    RETURN jsonb_populate_record(d, (SELECT lasting FROM scd_internal.unregistered WHERE dimension = d.dimension AND d.scd_type = 2));
END
$$;
COMMENT ON FUNCTION scd_internal.with_kept_tables IS 'a configuration with those side tables and fields of an earlier registration that still serve';

-- Runs when the catalog row is new. Repairing may have cut every start to a new grain.
CREATE FUNCTION scd_internal.resume_registration(d scd_internal.dimensions, kept scd_internal.unregistered, repaired boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former_locator integer[] := array_remove(kept.key_slots || kept.start_slot, NULL);
    arguments jsonb := scd_internal.settings(d);
    is_replaced boolean;
BEGIN
    PERFORM scd_internal.follow_name(d);
    d.audit_columns := kept.audit_columns || ARRAY(SELECT name FROM unnest(d.audit_columns) name WHERE array_position(kept.audit_columns, name) IS NULL);
    UPDATE scd_internal.dimensions SET audit_columns = d.audit_columns WHERE dimension = d.dimension;
    PERFORM scd_internal.follow_columns(d.dimension);
    IF kept.key_slots <> scd_internal.slots(d, d.business_key) THEN
        PERFORM scd_internal.drop_keyed_state(d);
        EXECUTE format($sql$UPDATE %s SET lines = '', columns = 1 WHERE relation <> 'd'$sql$, d.changes_table);
        PERFORM scd_internal.outdate_rejected_keys(d);
    END IF;
    IF former_locator <> scd_internal.slots(d, d.business_key || d.valid_from) THEN
        arguments := arguments || jsonb_build_object('former_locator', former_locator);
    END IF;

    IF d.audit AND kept.audit_paused_at IS NOT NULL AND (kept.log_table, kept.changes_table) = (d.log_table, d.changes_table) THEN
        UPDATE scd_internal.dimensions SET (audit_from, audit_from_at, audit_from_reason, audit_pause, audit_paused_at) =
            (kept.audit_from, kept.audit_from_at, kept.audit_from_reason, kept.audit_pause, kept.audit_paused_at)
        WHERE dimension = d.dimension;
        is_replaced := scd_internal.resume_capture(d.dimension, 'REGISTER', arguments) AND NOT repaired;
    ELSE
        EXECUTE format('DELETE FROM %s WHERE revision = $1', d.changes_table) USING kept.audit_paused_at;
        EXECUTE format('SELECT NOT EXISTS (SELECT FROM %s)', d.dimension) INTO is_replaced;
    END IF;
    IF is_replaced THEN
        PERFORM scd_internal.pause_for_command(d.dimension, 'the marks outlived their rows');
        PERFORM scd_internal.clear_stores(d);
        PERFORM scd_internal.resume_after_command(d.dimension);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.resume_registration IS 'goes on with the audit of an earlier registration, and makes a revision of what has changed since';
