-- A repeated registration, which gives a dimension whatever it lacks.

CREATE FUNCTION scd_internal.complete_table(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM scd_internal.expected_triggers(d) WHERE state = 'missing' AND name NOT IN ('~scd_turn', '~scd_version')) THEN
        PERFORM scd_internal.stop_capture(d.dimension, 'a trigger of scd was dropped') WHERE d.audit_paused_at IS NULL;
    END IF;
    IF EXISTS (SELECT FROM scd_internal.missing_objects(d))
       OR EXISTS (SELECT FROM scd_internal.expected_triggers(d) WHERE state <> 'always') THEN
        PERFORM scd_internal.require_sound_rows(d, d.dimension);
        PERFORM scd_internal.chosen_guard(d);
        PERFORM scd_internal.execute(array_agg(statement)) FROM scd_internal.missing_objects(d);
        PERFORM scd_internal.attach_triggers(d);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.complete_table IS 'gives a table the constraints, indexes and triggers that it lacks, if its rows allow';

CREATE FUNCTION scd_internal.require_same_settings(d scd_internal.dimensions, wanted scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    differences text;
BEGIN
    wanted.guard := coalesce(wanted.guard, d.guard);
    IF wanted.added_columns = 'unmanaged' AND d.added_columns = 'unmanaged' AND wanted.type1 <@ d.type1 THEN
        wanted.type1 := d.type1;    -- loads may have added columns since
    END IF;
    SELECT string_agg(format('%s is %s, not %s', key, stored.value, asked.value), '; ' ORDER BY key) INTO differences
    FROM jsonb_each(scd_internal.settings(d)) stored JOIN jsonb_each(scd_internal.settings(wanted)) asked USING (key)
    WHERE stored.value <> asked.value;
    IF differences IS NOT NULL THEN
        RAISE EXCEPTION '% is already registered with other settings', d.dimension
            USING ERRCODE = 'duplicate_object', DETAIL = format('Its %s.', differences),
                  HINT = 'Change type1, type2, type1_scope, guard or audit with scd_alter. For anything else, call scd_unregister first.';
    ELSIF wanted.added_columns <> d.added_columns THEN
        RAISE NOTICE 'columns added to % later remain %, as first registered', d.dimension, d.added_columns;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.require_same_settings IS 'refuses a second registration that differs from the first';

CREATE FUNCTION scd_internal.repair_side_tables(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A prune can empty the log too, but leaves its sequence at the horizon.
    log_may_be_lost boolean := d.audit_from IS DISTINCT FROM scd_internal.last_revision_drawn(d) OR d.audit_from IS NULL;
    repaired scd_internal.dimensions := scd_internal.with_side_tables(d);
BEGIN
    IF scd_internal.side_tables(repaired) <> scd_internal.side_tables(d) THEN
        UPDATE scd_internal.dimensions
        SET (marks_table, state_table, log_table, changes_table, rejects_table, members_table) =
            (repaired.marks_table, repaired.state_table, repaired.log_table, repaired.changes_table, repaired.rejects_table, repaired.members_table)
        WHERE dimension = d.dimension;
        PERFORM scd_internal.stop_capture(d.dimension, 'a side table was dropped')
        WHERE (repaired.log_table, repaired.changes_table) IS DISTINCT FROM (d.log_table, d.changes_table);
    END IF;
    PERFORM scd_internal.follow_name(repaired);
    PERFORM scd_internal.follow_row_security(repaired);
    PERFORM scd_internal.follow_owner_and_persistence(repaired);
    IF log_may_be_lost THEN
        PERFORM scd_internal.move_horizon(d.dimension, 'the log was lost')
        WHERE scd_internal.start_log(repaired, scd_internal.settings(d));
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.repair_side_tables IS 'replaces dropped side tables, and puts the others back beside their dimension';

CREATE FUNCTION scd_internal.register_again(wanted scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    PERFORM scd_internal.repair_side_tables(scd_internal.registered(wanted.dimension));
    -- In case DDL ran while event triggers were off.
    PERFORM scd_internal.follow_columns(wanted.dimension);
    PERFORM scd_internal.follow_partitions(wanted.dimension, created => '{}', is_seen => false);

    d := scd_internal.registered(wanted.dimension);
    PERFORM scd_internal.require_same_settings(d, wanted);
    PERFORM scd_internal.require_surrogate_source(d);
    PERFORM scd_internal.complete_derived(d);
    PERFORM scd_internal.complete_table(d);
    PERFORM scd_internal.advance_surrogate(d);
    PERFORM scd_internal.review_capture(d.dimension);
    PERFORM scd_internal.mend_derived(d);
    PERFORM scd_internal.save_setups(ARRAY[d.dimension]);
END
$$;
COMMENT ON FUNCTION scd_internal.register_again IS 'repairs a dimension that is already registered with these settings';
