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

-- A script that began as a dump has a dump's settings, but may go on to change tables that are in use. A restore copies
-- a log before it gives that its primary key. So a later revision was made here, and so was one that came with the key.
CREATE FUNCTION scd_internal.is_in_service(relation regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
DECLARE
    log record;
    is_written_here boolean;
BEGIN
    FOR log IN
        SELECT log_table, key.xmin FROM scd_internal.dimensions d JOIN pg_constraint key ON (conrelid, contype) = (log_table, 'p')
        WHERE (coalesce(pg_partition_root(relation), relation) = ANY (scd_internal.side_tables(d) || dimension || live_table)
               OR dimension IN (SELECT l.dimension FROM scd_internal.links l WHERE relation IN (fact, scd_internal.fact_rejects_table(fact))))
          AND format = scd_internal.stored_format() AND has_table_privilege(log_table, 'SELECT')
    LOOP
        EXECUTE format($sql$SELECT age(xmin) < age($1) OR xmin = $1 AND xmin = (details ->> 'xid')::xid8::xid
                            FROM %s WHERE revision >= 0 ORDER BY revision DESC LIMIT 1$sql$, log.log_table) INTO is_written_here USING log.xmin;
        IF is_written_here THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END
$$;
COMMENT ON FUNCTION scd_internal.is_in_service IS 'whether a table belongs to a dimension that was registered here, or written since its restore';

CREATE FUNCTION scd_internal.joins_schema_in_service() RETURNS SETOF boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT true FROM pg_event_trigger_ddl_commands()
    JOIN pg_class c ON c.oid = coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = objid), objid), scd_internal.schema_of(c.oid) s
    WHERE classid = 'pg_class'::regclass
      AND CASE WHEN s.live IS NOT NULL AND to_regclass(format('%I.%I', s.history, c.relname)) IS NULL THEN EXISTS (
              SELECT FROM scd_internal.dimensions JOIN pg_class live ON live.oid = live_table
              WHERE CASE WHEN live.relnamespace = c.relnamespace THEN scd_internal.is_in_service(dimension) END) END
$$;
COMMENT ON FUNCTION scd_internal.joins_schema_in_service IS 'has a row if the current DDL is on a table that brings no history into a tracked schema which is in use';
