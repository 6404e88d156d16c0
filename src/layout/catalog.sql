-- Describing, reading and protecting the catalog of dimensions.

COMMENT ON COLUMN scd_dimensions.added_columns IS 'the list that a column added later joins';
COMMENT ON COLUMN scd_dimensions.triggers IS 'whether plain DML makes versions';
COMMENT ON COLUMN scd_dimensions.live_table IS 'the table whose history this is; see scd_track';
COMMENT ON COLUMN scd_dimensions.live_columns IS 'the columns that follow the live table';
COMMENT ON COLUMN scd_dimensions.live_excluded IS 'the names and patterns of the live columns that are not tracked';
COMMENT ON COLUMN scd_dimensions.live_masks IS 'the names and patterns of the live columns of which only changes are recorded';
COMMENT ON COLUMN scd_dimensions.live_masked IS 'the columns that say when a masked one last changed';
COMMENT ON COLUMN scd_dimensions.live_actor IS 'the live column that names the writer where scd.actor does not';
COMMENT ON COLUMN scd_dimensions.live_since IS 'for each live column that came later, the time from which it is recorded';
COMMENT ON COLUMN scd_dimensions.live_until IS 'for each column that the live table has lost, the time until which it was recorded';
COMMENT ON COLUMN scd_dimensions.keep_versions IS 'how long closed versions are kept; NULL for ever';
COMMENT ON COLUMN scd_dimensions.versions_from IS 'the time before which versions may have been dropped';
COMMENT ON COLUMN scd_dimensions.shard_tables IS 'after scd_distribute: the table of calls, and the side tables of the shards';
COMMENT ON COLUMN scd_dimensions.shard_bounds IS 'the lowest hash of each shard, as scd last saw them';
COMMENT ON COLUMN scd_dimensions.pruned_before IS 'the latest versions_before of scd_prune';
COMMENT ON COLUMN scd_dimensions.audit_columns IS 'fields of an audited row, in stored order; NULL for a dropped column';
COMMENT ON COLUMN scd_dimensions.audit_from IS 'oldest revision that can be rebuilt; NULL while changes are not captured';
COMMENT ON COLUMN scd_dimensions.audit_from_reason IS 'why nothing older can be rebuilt';
COMMENT ON COLUMN scd_dimensions.period_type IS 'the type of the period columns; if it has no zone, open_end and initial_from hold its values in UTC';
COMMENT ON COLUMN scd_dimensions.audit_pause IS 'during a pause: what the log will say of its end';
COMMENT ON COLUMN scd_dimensions.keep_audit IS 'how long revisions are kept; NULL for ever';
COMMENT ON COLUMN scd_dimensions.keep_marks IS 'how long marks and snapshot times are kept; NULL for ever';
COMMENT ON COLUMN scd_dimensions.format IS 'of the side tables; scd_maintain brings an older one up to date';
COMMENT ON COLUMN scd_dimensions.audit_paused_at IS 'while a trigger is disabled or missing: the revision that holds an image of the table';

CREATE FUNCTION scd_internal.protect_catalog() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_protect_catalog';
COMMENT ON FUNCTION scd_internal.protect_catalog IS 'lets only the owner of a table change its catalog row';

CREATE TRIGGER protect BEFORE INSERT OR UPDATE OR DELETE ON scd_dimensions
    FOR EACH ROW EXECUTE FUNCTION scd_internal.protect_catalog();

CREATE FUNCTION scd_internal.stored_format() RETURNS integer
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'scd_stored_format';
COMMENT ON FUNCTION scd_internal.stored_format IS 'the one format of dimensions that this release serves';

CREATE FUNCTION scd_internal.require_format(d scd_internal.dimensions) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF d.format <> scd_internal.stored_format() THEN
        RAISE EXCEPTION 'dimension % is stored in the format of another release', d.dimension
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'As a superuser, run ALTER EXTENSION scd UPDATE; CALL scd_maintain();';
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION scd_internal.require_format IS 'true, or 55000 if a dimension awaits its migration';

CREATE FUNCTION scd_internal.is_registered(relation regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM scd_internal.dimensions WHERE dimension = relation)
$$;
COMMENT ON FUNCTION scd_internal.is_registered IS 'whether a table has a catalog row';

CREATE FUNCTION scd_internal.history_of(live regclass) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dimension FROM scd_internal.dimensions WHERE live_table = live
$$;
COMMENT ON FUNCTION scd_internal.history_of IS 'the dimension in which a table is tracked, or NULL';

CREATE FUNCTION scd_internal.registered(relation regclass) RETURNS scd_internal.dimensions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    PERFORM scd_internal.require_argument('dimension', relation IS NOT NULL);
    SELECT * INTO d FROM scd_internal.dimensions WHERE dimension = relation;
    IF NOT FOUND THEN
        d := scd_internal.served(relation);
    END IF;
    IF d.dimension IS NULL THEN
        PERFORM scd_internal.require_not_citus(relation);
        RAISE EXCEPTION '% is not a registered dimension', relation
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = CASE WHEN EXISTS (SELECT FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
                                           WHERE (tgrelid, pronamespace, proname) = (relation, 'scd_internal'::regnamespace, 'after_row'))
                              THEN 'It was restored without the catalogs. Call scd_reattach.'
                              WHEN scd_internal.history_of(relation) IS NOT NULL THEN format('Name its history, %s.', scd_internal.history_of(relation))
                              ELSE 'Register it with scd_register.' END;
    END IF;
    PERFORM scd_internal.require_format(d);
    RETURN d;
END
$$;
COMMENT ON FUNCTION scd_internal.registered IS 'the catalog row of a dimension, or 55000';
