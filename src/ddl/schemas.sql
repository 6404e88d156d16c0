-- Following DDL in a tracked schema, and on one.

-- scd's own tables are not in the catalog yet when they are created, so they are known by who creates them.
CREATE FUNCTION scd_internal.follow_schema_tables(moved_partition regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    callers text;
    member record;
BEGIN
    GET DIAGNOSTICS callers = PG_CONTEXT;
    IF NOT EXISTS (SELECT FROM scd_internal.schemas) OR replace(callers, 'scd_internal.follow_schema_tables', '') ~ 'scd_internal[.]' THEN
        RETURN;
    END IF;
    -- A history for a detached partition would lack the masks of its parent, and keep it from being attached again.
    PERFORM scd_internal.guard_untracked(oid, scd_internal.awaits_tracking(oid)) FROM pg_class
    WHERE oid = ANY (ARRAY(SELECT objid FROM pg_event_trigger_ddl_commands() WHERE command_tag = 'CREATE TABLE') || moved_partition::oid)
      AND relkind IN ('r', 'p') AND (relispartition OR oid = moved_partition);
    FOR member IN
        SELECT DISTINCT c.oid::regclass AS live, c.relname, s.history AS home, h.oid::regclass AS history, h.relname AS history_name,
               h.relnamespace AS history_schema
        FROM pg_event_trigger_ddl_commands() JOIN pg_class c ON c.oid = coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = objid), objid)
        CROSS JOIN scd_internal.schema_of(c.oid) s LEFT JOIN pg_class h ON h.oid = scd_internal.history_of(c.oid)
        WHERE classid = 'pg_class'::regclass AND c.relkind IN ('r', 'p') AND s.live IS NOT NULL ORDER BY 1
    LOOP
        IF member.history IS NULL THEN
            PERFORM scd_internal.track_in_schema(member.live);
        ELSIF member.history_schema = to_regnamespace(quote_ident(member.home)) AND NOT scd_internal.name_is_taken(member.history_schema, member.relname)
        THEN
            EXECUTE format('ALTER TABLE %s RENAME TO %I', member.history, member.relname);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_schema_tables IS 'tracks the tables that the current command gave a key in a tracked schema, and renames histories with their tables';

CREATE FUNCTION scd_internal.follow_schema_rename(former text, present text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE scd_internal.schemas SET live = present WHERE live = former;
    UPDATE scd_internal.schemas SET history = present WHERE history = former AND scd_internal.owns_schema(live);
$$;
COMMENT ON FUNCTION scd_internal.follow_schema_rename IS 'gives a tracked schema, or that of its histories, its new name';
