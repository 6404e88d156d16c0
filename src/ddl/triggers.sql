-- Following DDL on triggers.

-- ENABLE TRIGGER ALL, the usual end of a bulk job, forgets ALWAYS. A restore runs it on tables that no catalog names yet.
CREATE FUNCTION scd_internal.keep_triggers_always() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    enabled record;
BEGIN
    FOR enabled IN
        SELECT tgrelid, array_agg(DISTINCT tgname) AS names
        FROM pg_event_trigger_ddl_commands() JOIN pg_trigger ON tgrelid = objid JOIN pg_proc ON pg_proc.oid = tgfoid
        WHERE classid = 'pg_class'::regclass AND tgenabled = 'O' AND pronamespace = 'scd_internal'::regnamespace
          AND proname NOT IN ('restore_dumped_row', 'refuse_plain_dml', 'serve_call')
        GROUP BY tgrelid
    LOOP
        PERFORM scd_internal.enable_always(enabled.tgrelid, enabled.names);
        -- Without an audit, nothing else tells that triggers were off. Every dump turns the setting off.
        PERFORM scd_internal.restate_at_commit(dimension) FROM scd_internal.dimensions
        WHERE dimension = coalesce(pg_partition_root(enabled.tgrelid), enabled.tgrelid) AND NOT audit AND current_setting('check_function_bodies')::boolean;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.keep_triggers_always IS 'makes the triggers of scd on an altered table fire always again';

-- The TRIGGER and REFERENCES privileges would let a role replace the triggers of scd, or have its
-- own code run when an event trigger writes a catalog as definer.
CREATE FUNCTION scd_internal.protect_triggers() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    catalogs oid[] := (SELECT extconfig FROM pg_extension WHERE extname = 'scd');
    ddl record;
BEGIN
    FOR ddl IN SELECT classid, objid FROM pg_event_trigger_ddl_commands() LOOP
        IF ddl.classid = 'pg_class'::regclass THEN
            PERFORM scd_internal.require_owner(confrelid) FROM pg_constraint WHERE conrelid = ddl.objid AND confrelid = ANY (catalogs);
        ELSIF ddl.classid = 'pg_trigger'::regclass THEN
            PERFORM scd_internal.require_owner(tgrelid) FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
            WHERE pg_trigger.oid = ddl.objid
              AND (tgrelid = ANY (catalogs) OR relnamespace = 'scd_internal'::regnamespace
                   OR tgname IN (SELECT name FROM scd_internal.trigger_kinds())
                   OR scd_internal.claimants(tgrelid) <> '{}');
            -- CREATE OR REPLACE goes by name, and no event tells of the trigger that it ends.
            PERFORM scd_internal.fail('42939', format('the name "%s" is reserved for a trigger of scd', tgname), hint => 'Choose another name.')
            FROM pg_trigger JOIN scd_internal.dimensions d ON dimension = coalesce(pg_partition_root(tgrelid), tgrelid), scd_internal.expected_triggers(d)
            WHERE oid = ddl.objid AND (relation, name, state) = (tgrelid, tgname, 'missing');
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.protect_triggers IS 'keeps other roles'' triggers and foreign keys off the tables of scd';
