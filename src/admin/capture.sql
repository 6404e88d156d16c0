-- Pausing, resuming and stopping the audit, as DDL, the setting and the triggers require.
--
-- A pause begins with an image of the table, and ends with a revision that holds the difference.
-- audit_pause has that revision's arguments meanwhile.

-- A restore brings the triggers of side tables after their rows.
CREATE FUNCTION scd_internal.can_record(d scd_internal.dimensions) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT NOT scd_internal.is_sharded(d.dimension) AND NOT EXISTS (SELECT FROM scd_internal.damaged_side_tables(d))
           AND ARRAY[d.log_table, d.changes_table] <@ scd_internal.verified_side_tables(d)
$$;
COMMENT ON FUNCTION scd_internal.can_record IS 'whether the side tables of a dimension can take a revision for DDL';

CREATE FUNCTION scd_internal.require_intact_audit(d scd_internal.dimensions, cause text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55000', format('the audit of %s cannot record that %s', d.dimension, cause),
                             'A side table was dropped or altered.', 'Mend it first, as scd_check says.')
    WHERE d.audit_from IS NOT NULL AND EXISTS (SELECT FROM scd_internal.damaged_side_tables(d));
    -- Citus alters the shards only after the event triggers have run.
    SELECT scd_internal.fail('0A000', format('the audit of distributed dimension %s cannot record that %s', d.dimension, cause),
                             hint => format('Give up the earlier revisions first: CALL scd_prune(%L, audit_before => now()).', d.dimension))
    FROM scd_internal.citus_table(d.dimension) WHERE CASE WHEN bounds IS NOT NULL THEN scd_internal.revision(d.dimension) > d.audit_from END;
$$;
COMMENT ON FUNCTION scd_internal.require_intact_audit IS 'refuses DDL that would cost the audit because a side table is damaged, or lies on shards';

-- The command may have locked just one partition, or nothing.
CREATE FUNCTION scd_internal.without_writers(relation regclass) RETURNS scd_internal.dimensions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', relation);
    RETURN (SELECT d FROM scd_internal.dimensions d WHERE dimension = relation);
END
$$;
COMMENT ON FUNCTION scd_internal.without_writers IS 'the catalog row of a dimension, once all its writers have finished';

CREATE FUNCTION scd_internal.pause_capture(relation regclass, cause text, arguments jsonb = '{}') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.without_writers(relation);
BEGIN
    IF d.audit_from IS NULL THEN
        RETURN;
    ELSIF d.audit_paused_at IS NULL AND scd_internal.can_record(d) THEN
        d.audit_pause := jsonb_build_object('cause', cause);
        d.audit_paused_at := scd_internal.store_image(relation, d.audit_pause || CASE WHEN scd_internal.is_converting(relation)
                                                                                       THEN '{"for_command": true}' ELSE '{}' END::jsonb);
    ELSIF d.audit_paused_at IS NULL THEN
        PERFORM scd_internal.require_intact_audit(d, cause), scd_internal.stop_capture(relation, cause);
        RETURN;
    END IF;
    UPDATE scd_internal.dimensions SET audit_paused_at = d.audit_paused_at, audit_pause = d.audit_pause || arguments WHERE dimension = relation;
END
$$;
COMMENT ON FUNCTION scd_internal.pause_capture IS 'keeps the past readable while rows may change unseen';

CREATE FUNCTION scd_internal.is_converting(relation regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('scd_ddl.converting', true) IS NOT DISTINCT FROM relation::oid::text;
COMMENT ON FUNCTION scd_internal.is_converting IS 'whether the running command has paused the audit of a dimension';

CREATE FUNCTION scd_internal.pause_for_command(relation regclass, cause text, arguments jsonb = '{}') RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT set_config('scd_ddl.converting', relation::oid::text, true);
    SELECT scd_internal.pause_capture(relation, cause, arguments);
$$;
COMMENT ON FUNCTION scd_internal.pause_for_command IS 'pauses the audit until resume_after_command';

CREATE FUNCTION scd_internal.resume_capture(relation regclass, operation text = 'ALTER', arguments jsonb = '{}') RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.without_writers(relation);
    is_whole boolean;
    is_replaced boolean := false;
BEGIN
    IF d.audit_paused_at IS NULL THEN
        RETURN false;
    END IF;
    arguments := arguments || d.audit_pause || jsonb_build_object('resumes', d.audit_paused_at);
    UPDATE scd_internal.dimensions SET audit_pause = NULL, audit_paused_at = NULL WHERE dimension = relation;
    EXECUTE format($sql$SELECT details -> 'chunks' = (SELECT to_jsonb(count(*)) FROM %s WHERE revision = $1) FROM %s WHERE revision = $1$sql$,
                   d.changes_table, d.log_table) INTO is_whole USING d.audit_paused_at;
    IF is_whole AND d.audit_from < d.audit_paused_at THEN
        is_replaced := scd_internal.record_difference(relation, d.audit_paused_at, NOT arguments ? 'former_locator', operation, arguments);
    ELSE
        PERFORM scd_internal.move_horizon(relation, 'its changes were pruned or deleted during a pause');
    END IF;
    -- The log need not show a pause within one command.
    EXECUTE format($sql$DELETE FROM %1$s WHERE revision = %3$s;
                        DELETE FROM %2$s WHERE revision = %3$s AND details -> 'arguments' ? 'for_command';
                        UPDATE %2$s SET details = details || '{"chunks": 0}' WHERE revision = %3$s$sql$,
                   d.changes_table, d.log_table, d.audit_paused_at);
    RETURN is_replaced AND NOT arguments ? 'rekeyed';
END
$$;
COMMENT ON FUNCTION scd_internal.resume_capture IS 'ends a pause with a revision, and says whether every row was replaced in it';

-- A trigger that is merely missing pauses nothing: a restore brings the catalog back before the
-- triggers. The event trigger for drops reports those that really went.
CREATE FUNCTION scd_internal.review_capture(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    states text[] := ARRAY(SELECT DISTINCT state FROM scd_internal.expected_triggers(d));
BEGIN
    IF NOT d.audit THEN
        PERFORM scd_internal.stop_capture(relation, 'audit was off');
    ELSIF states <> '{always}' AND d.audit_from IS NOT NULL AND d.audit_paused_at IS NULL
          AND EXISTS (SELECT FROM scd_internal.members(relation) member, scd_internal.present_triggers(member) WHERE tgenabled IN ('D', 'R')) THEN
        PERFORM scd_internal.pause_capture(relation, 'a trigger of scd was disabled');
    ELSIF states <> '{always}' OR array_position(scd_internal.side_tables(d), NULL) IS NOT NULL OR scd_internal.is_converting(relation) THEN
        RETURN;
    ELSIF d.audit_from IS NULL THEN
        UPDATE scd_internal.dimensions SET audit_from = scd_internal.next_revision(d), audit_from_at = clock_timestamp()
        WHERE dimension = relation AND audit_from IS NULL;
    ELSIF d.audit_paused_at IS NOT NULL AND scd_internal.can_record(d) THEN
        PERFORM scd_internal.resume_capture(relation), scd_internal.mend_derived(d), scd_internal.restate_at_commit(relation);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.review_capture IS 'pauses, resumes or stops the audit, as the setting and the triggers require';

CREATE FUNCTION scd_internal.resume_after_command(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT set_config('scd_ddl.converting', '', true);
    SELECT scd_internal.review_capture(relation);
$$;
COMMENT ON FUNCTION scd_internal.resume_after_command IS 'ends the pause of a command, unless a trigger is disabled too';

-- As the owner, since the caller may be a definer. During a pause, the difference says it all.
CREATE FUNCTION scd_internal.log_alteration(relation regclass, cause text, arguments jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.without_writers(relation);
BEGIN
    IF d.audit_from IS NULL OR d.audit_paused_at IS NOT NULL THEN
        RETURN;
    ELSIF NOT scd_internal.can_record(d) THEN
        PERFORM scd_internal.require_intact_audit(d, cause), scd_internal.move_horizon(relation, cause);
        RETURN;
    ELSIF arguments ? 'incomplete' THEN
        RAISE WARNING 'no earlier revision of % can be restored, because %', relation, cause;
    END IF;
    -- As in every revision; scd_revision waits for this lock.
    EXECUTE format('LOCK TABLE %s IN ROW EXCLUSIVE MODE', d.changes_table);
    PERFORM scd_internal.as_owner(relation, format(
        $sql$INSERT INTO %s VALUES (DEFAULT, clock_timestamp(), %L, 'ALTER', 0, 0, 0, 0, scd_internal.details(%L))$sql$,
        d.log_table, coalesce(nullif(current_setting('role'), 'none'), session_user), arguments || jsonb_build_object('cause', cause)));
END
$$;
COMMENT ON FUNCTION scd_internal.log_alteration IS 'makes a revision that only says how older changes are to be read; see audit/reading.h';

CREATE FUNCTION scd_internal.capture_partitions(relation regclass, leaves regclass[], arrive boolean, cause text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
BEGIN
    PERFORM scd_internal.restate_at_commit(relation) WHERE EXISTS (SELECT FROM unnest(leaves) leaf WHERE pg_relation_size(leaf) > 0);
    IF scd_internal.can_record(d) THEN
        PERFORM scd_internal.record_partitions(relation, leaves, arrive, jsonb_build_object('cause', cause));
    ELSIF d.audit_paused_at IS NULL THEN
        PERFORM scd_internal.require_intact_audit(d, cause), scd_internal.move_horizon(relation, cause);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.capture_partitions IS 'records the rows that come or go with partitions, and clears the marks of those that are dropped';

-- A restore of the data alone disables triggers, but brings the audit of its rows. Every dump turns the setting off,
-- and sets the sequence last. A dimension that was registered here has drawn no number only while it is at revision 0.
CREATE FUNCTION scd_internal.awaits_its_audit(d scd_internal.dimensions) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    newest bigint;
BEGIN
    IF current_setting('check_function_bodies')::boolean OR d.log_table IS NULL OR scd_internal.last_revision_drawn(d) IS NOT NULL THEN
        RETURN false;
    END IF;
    EXECUTE format('SELECT max(revision) FROM %s', d.log_table) INTO newest;
    RETURN newest IS DISTINCT FROM 0;
END
$$;
COMMENT ON FUNCTION scd_internal.awaits_its_audit IS 'whether a restore of the data alone is still filling a dimension';
