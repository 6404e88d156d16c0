-- scd_register, and the first registration of a table: make it fit its configuration, then enter that in the catalog.

CREATE FUNCTION scd_internal.prepare_table(d scd_internal.dimensions) RETURNS scd_internal.dimensions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.fail('42809', format('%s has links, and cannot be registered', fact),
                              hint => 'Drop its flows, and call scd_unlink for each of its links. Link it again once it is registered.')
    FROM scd_internal.links WHERE fact = d.dimension;
    PERFORM scd_internal.require_untracked(d.dimension), scd_internal.guard_untracked(d.dimension, false);
    PERFORM scd_internal.require_key_partitioning(d);
    PERFORM scd_internal.require_usable_key(d);
    PERFORM scd_internal.require_structural_types(d);
    PERFORM scd_internal.require_surrogate_source(d);
    PERFORM scd_internal.require_room_for_versions(d);
    d.guard := scd_internal.chosen_guard(d);

    -- A table that was restored without its catalog row still has its triggers, and keeps versioning.
    d.triggers := d.scd_type = 2 AND EXISTS (
        SELECT FROM scd_internal.present_triggers(d.dimension) WHERE tgfoid = 'scd_internal.version_row'::regproc);
    PERFORM scd_internal.detach_triggers(d.dimension);
    RETURN scd_internal.with_kept_tables(d);
END
$$;
COMMENT ON FUNCTION scd_internal.prepare_table IS 'checks a table before its first registration, and chooses its guard and triggers';

CREATE FUNCTION scd_internal.enter_in_catalog(d scd_internal.dimensions, repaired boolean = false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_new boolean;
    kept scd_internal.unregistered;
BEGIN
    PERFORM scd_internal.complete_derived(d);
    PERFORM scd_internal.complete_table(d);
    PERFORM scd_internal.advance_surrogate(d);
    d := scd_internal.with_side_tables(d);
    -- After DROP EXTENSION, only an adopted log has these.
    d := jsonb_populate_record(d, (SELECT scd_internal.lasting_fields(data) FROM scd_internal.read_setup(d.dimension, d.log_table, 'log')
                                   WHERE catalog = 'scd_dimensions' AND d.scd_type = 2 LIMIT 1));
    PERFORM scd_internal.follow_row_security(d);
    is_new := scd_internal.start_log(d, scd_internal.settings(d)) AND scd_internal.last_revision_drawn(d) IS NULL;

    d.partitions := scd_internal.leaf_partitions(d.dimension);
    d.audit_columns := ARRAY(SELECT name FROM scd_internal.columns(d.dimension));
    d.audit_from_reason := CASE WHEN NOT d.audit THEN 'audit was off'
                                WHEN is_new THEN 'the table was not yet registered'
                                ELSE 'the table was registered anew' END;
    IF d.audit AND is_new THEN
        EXECUTE format('SELECT revision, changed_at FROM %s WHERE revision = 0', d.log_table) INTO d.audit_from, d.audit_from_at;
    END IF;
    DELETE FROM scd_internal.unregistered WHERE dimension = d.dimension RETURNING * INTO kept;
    INSERT INTO scd_internal.dimensions SELECT d.*;
    -- The side tables that it has adopted may be of any age.
    PERFORM scd_internal.migrate(d.dimension) WHERE NOT is_new;
    PERFORM scd_internal.resume_registration(d, kept, repaired) WHERE kept.dimension IS NOT NULL;
    PERFORM scd_internal.review_capture(d.dimension);
    PERFORM scd_internal.fill_derived(d);
    PERFORM scd_internal.restate_linked(d.dimension) WHERE EXISTS (SELECT FROM scd_internal.links WHERE dimension = d.dimension);
END
$$;
COMMENT ON FUNCTION scd_internal.enter_in_catalog IS 'finishes the first registration of a table that has all its columns';

-- Filling new columns can run the user's checks, triggers and index expressions, so this function
-- keeps the caller's search_path, and names nothing that depends on it.
CREATE FUNCTION scd_register(
    dimension regclass, business_key text[],
    type2 text[] = NULL, type1 text[] = NULL, scd_type integer = 2, type1_scope text = 'current',
    valid_from text = 'valid_from', valid_to text = 'valid_to', is_current text = 'is_current',
    open_end timestamptz = NULL, initial_from scd_time = 'epoch',
    surrogate text = NULL, surrogate_key text = 'scd_key',
    guard text = NULL, audit boolean = true, time_zone text = 'UTC',
    grain text = NULL, inclusive_end boolean = NULL, flag_values text[] = NULL,
    type0 text[] = NULL, type1_all text[] = NULL, derived jsonb = NULL, side_schema text = NULL, repair boolean = false) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    given record;
    d scd_internal.dimensions;
    added_columns pg_catalog.text[];
BEGIN
    PERFORM scd_internal.lock_table(dimension, readers_too => NOT scd_internal.is_registered(dimension));
    PERFORM scd_internal.take_up(dimension) WHERE EXISTS (SELECT FROM scd_internal.present_triggers(dimension));
    SELECT dimension::pg_catalog.oid, business_key, type2, type1, scd_type, type1_scope, valid_from, valid_to, is_current, open_end,
           scd_internal.instant(initial_from, pg_catalog.current_setting('timezone')) AS initial_from, surrogate, surrogate_key, guard, audit,
           time_zone, grain, inclusive_end IS TRUE AS inclusive_end, flag_values, type0, type1_all, derived, side_schema INTO given;
    d := scd_internal.requested(pg_catalog.to_jsonb(given));
    -- Periods without a zone have taken it as it was written.
    IF d.period_type OPERATOR(pg_catalog.=) 'timestamptz' THEN
        d.initial_from := scd_internal.as_written(d, scd_internal.instant(initial_from, d.time_zone), d.grain);
    END IF;
    PERFORM scd_internal.require_argument('repair', repair IS NOT NULL);
    PERFORM scd_internal.require_not_citus(dimension) WHERE NOT scd_internal.is_registered(dimension);
    PERFORM scd_internal.refuse_sharded(dimension, 'scd_register') WHERE scd_internal.has_foreign_partitions(dimension);
    IF scd_internal.is_registered(dimension) THEN
        PERFORM scd_internal.require_nothing_to_mend(d) WHERE repair;
        PERFORM scd_internal.register_again(d);
        RETURN;
    END IF;
    d := scd_internal.prepare_table(d);
    added_columns := scd_internal.columns_to_add(d);
    PERFORM scd_internal.execute(scd_internal.period_statements(d));
    PERFORM scd_internal.require_exclusive_ends(d) WHERE inclusive_end IS NULL;
    IF repair THEN
        d := scd_internal.with_side_tables(d);
        PERFORM scd_internal.mend_rows(d, added_columns);
    END IF;
    PERFORM scd_internal.execute(scd_internal.surrogate_statements(d));
    PERFORM scd_internal.enter_in_catalog(d, repair);
END
$$;
COMMENT ON FUNCTION scd_register IS 'makes a table a slowly changing dimension; repeating it repairs missing indexes, triggers and side tables';
