-- The switch for versions from plain DML.

CREATE FUNCTION scd_internal.drop_open_version_index(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(array_agg('DROP INDEX ' || i::text)) FROM scd_internal.open_version_indexes(d) i
    WHERE obj_description(i, 'pg_class') = scd_internal.own_index_comment()
$$;
COMMENT ON FUNCTION scd_internal.drop_open_version_index IS 'drops the index that scd_enable_triggers made';

CREATE FUNCTION scd_enable_triggers(dimension regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.locked(dimension, readers_too => false);
BEGIN
    IF d.scd_type = 1 THEN
        RAISE EXCEPTION 'type 1 dimension % has no versions for triggers to make', dimension
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Plain INSERT, UPDATE and DELETE already work on it.';
    END IF;
    PERFORM scd_internal.require_untracked(dimension);
    PERFORM scd_internal.require_unsharded(dimension, 'making versions from plain DML');
    PERFORM scd_internal.check_foreign_keys(dimension);
    d.triggers := true;
    PERFORM scd_internal.complete_table(d);
    UPDATE scd_internal.dimensions stored SET triggers = true WHERE stored.dimension = d.dimension;
    PERFORM scd_internal.review_capture(dimension);
END
$$;
COMMENT ON FUNCTION scd_enable_triggers IS 'makes plain INSERT, UPDATE and DELETE on a dimension keep history';

CREATE FUNCTION scd_disable_triggers(dimension regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.locked(dimension, readers_too => true);
BEGIN
    IF NOT d.triggers THEN
        RETURN;
    END IF;
    UPDATE scd_internal.dimensions stored SET triggers = false WHERE stored.dimension = d.dimension;
    PERFORM scd_internal.execute(array_agg(format('DROP TRIGGER %I ON %s', tgname, dimension)))
    FROM scd_internal.present_triggers(dimension) WHERE tgfoid = 'scd_internal.version_row'::regproc;
    PERFORM scd_internal.drop_open_version_index(d);
    PERFORM scd_internal.review_capture(dimension);
END
$$;
COMMENT ON FUNCTION scd_disable_triggers IS 'lets plain DML edit the stored versions directly; the guard and the audit stay on';
