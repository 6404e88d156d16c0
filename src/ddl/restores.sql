-- Following the DDL with which a dump is restored.

CREATE FUNCTION scd_internal.restore_waiting_rows() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    carrier regclass;
BEGIN
    FOR carrier IN SELECT tgrelid FROM pg_event_trigger_ddl_commands() JOIN pg_trigger ON tgrelid = objid
                   WHERE tgname = 'restore' AND tgfoid = 'scd_internal.restore_dumped_row'::regproc AND tgenabled = 'O'
                     AND tgrelid IN (SELECT unnest(extconfig) FROM pg_extension WHERE extname = 'scd')
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER restore', carrier);
        EXECUTE format('WITH waiting AS (DELETE FROM %s RETURNING *) SELECT scd_internal.restore_row(catalog, data) FROM waiting', carrier);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.restore_waiting_rows IS 'moves on the rows that pg_restore --disable-triggers has put into scd_dump';

-- Every dump turns the setting off. What it runs after the data changes no name, column or type.
CREATE FUNCTION scd_internal.restores_older_format() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ddl record;
BEGIN
    FOR ddl IN
        SELECT d, command FROM pg_event_trigger_ddl_commands()
        JOIN scd_internal.dimensions d ON coalesce(pg_partition_root(objid)::oid, objid) IN (dimension, live_table)
        WHERE classid = 'pg_class'::regclass AND format <> scd_internal.stored_format()
    LOOP
        PERFORM scd_internal.require_format(ddl.d)
        WHERE current_setting('check_function_bodies')::boolean OR scd_internal.moves_object(ddl.command)
           OR scd_internal.changes_text_form(ddl.command) OR scd_internal.retyped_columns(ddl.command) <> '{}';
    END LOOP;
    RETURN FOUND;
END
$$;
COMMENT ON FUNCTION scd_internal.restores_older_format IS 'whether the current DDL completes a restored dimension that awaits its migration; refuses other DDL on one';
