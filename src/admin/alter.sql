-- Changing a registration.

CREATE FUNCTION scd_alter(
    dimension regclass, type2 text[] = NULL, type1 text[] = NULL, type1_scope text = NULL,
    guard text = NULL, audit boolean = NULL,
    type0 text[] = NULL, type1_all text[] = NULL, derived jsonb = NULL, side_schema text = NULL, grain text = NULL,
    keep_audit interval = NULL, keep_marks interval = NULL, keep_versions interval = NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.locked(dimension, readers_too => guard IS NOT NULL OR grain IS NOT NULL OR derived IS NOT NULL OR side_schema IS NOT NULL);
    filled jsonb := scd_internal.derivations(d);
BEGIN
    IF derived IS NOT NULL THEN
        d := scd_internal.with_derived(d, derived);
        PERFORM scd_internal.complete_derived(d), scd_internal.advance_surrogate(d);
    END IF;
    d := scd_internal.with_lists(d, type1, type2, type0, type1_all);
    d.side_schema := coalesce(scd_internal.side_schema_named(side_schema), d.side_schema);
    d.type1_scope := scd_internal.choice('type1_scope', coalesce(type1_scope, d.type1_scope), 'current', 'all');
    d := scd_internal.with_grain(d, grain);
    d.guard := scd_internal.guard_option(d, guard);
    d.audit := coalesce(audit, d.audit);
    d.keep_audit := scd_internal.retention('keep_audit', keep_audit, d.keep_audit);
    d.keep_marks := scd_internal.retention('keep_marks', keep_marks, d.keep_marks);
    d.keep_versions := scd_internal.retention('keep_versions', keep_versions, d.keep_versions);
    PERFORM scd_internal.check_prune(dimension, NULL, NULL, now()) WHERE keep_versions > '0';
    UPDATE scd_internal.dimensions stored
    SET type0 = d.type0, type1 = d.type1, type1_all = d.type1_all, type2 = d.type2, derived = d.derived,
        type1_scope = d.type1_scope, grain = d.grain, guard = d.guard, audit = d.audit, side_schema = d.side_schema,
        keep_audit = d.keep_audit, keep_marks = d.keep_marks, keep_versions = d.keep_versions
    WHERE stored.dimension = d.dimension;
    PERFORM scd_internal.require_own_columns(l) FROM scd_internal.links l WHERE fact = d.dimension;
    PERFORM scd_internal.require_trackable(d, d.live_table, d.business_key, scd_internal.matching_columns(d.live_table, d.live_excluded))
    WHERE d.live_table IS NOT NULL;

    IF guard IS NOT NULL THEN
        PERFORM scd_internal.complete_table(d);
        IF d.guard = 'trigger' THEN
            PERFORM scd_internal.drop_exclusion_guards(d);
        END IF;
    END IF;
    PERFORM scd_internal.follow_name(d) WHERE side_schema IS NOT NULL;
    PERFORM scd_internal.refill_readers(d, only_hollow => false) WHERE grain IS NOT NULL;
    PERFORM scd_internal.review_capture(dimension);
    PERFORM scd_internal.fill_derived(d, filled);
END
$$;
COMMENT ON FUNCTION scd_alter IS 'changes the settings of a dimension; NULL keeps a setting, and a listed column moves to that list';
