-- Restoring a dump of an earlier release.

-- A restore refreshes materialized views when all else is done, and those may read a dimension through scd.
CREATE FUNCTION scd_internal.migrate_restored() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.migrate(dimension) FROM scd_internal.dimensions JOIN pg_class ON oid = dimension
    WHERE format < scd_internal.stored_format() AND pg_has_role(relowner, 'USAGE') ORDER BY dimension
$$;
COMMENT ON FUNCTION scd_internal.migrate_restored IS 'brings the caller''s dimensions to the current format';

CREATE FUNCTION scd_internal.read_old_names() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_read_old_names';
COMMENT ON FUNCTION scd_internal.read_old_names IS 'points a statement of a dump at the current routines';

CREATE EVENT TRIGGER scd_on_restore ON ddl_command_start
    WHEN TAG IN ('GRANT', 'REVOKE', 'CREATE VIEW', 'CREATE FUNCTION', 'CREATE PROCEDURE', 'REFRESH MATERIALIZED VIEW')
    EXECUTE FUNCTION scd_internal.read_old_names();
ALTER EVENT TRIGGER scd_on_restore ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER scd_on_restore IS 'lets the grants, views and functions in a dump of an earlier release find their routines';
