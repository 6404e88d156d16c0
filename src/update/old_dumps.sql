-- Restoring a dump that names routines as an earlier release had them.

CREATE FUNCTION scd_internal.read_old_names() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_read_old_names';
COMMENT ON FUNCTION scd_internal.read_old_names IS 'points a statement of a dump at the current routines';

CREATE EVENT TRIGGER scd_on_restore ON ddl_command_start
    WHEN TAG IN ('GRANT', 'REVOKE', 'CREATE VIEW', 'CREATE FUNCTION', 'CREATE PROCEDURE')
    EXECUTE FUNCTION scd_internal.read_old_names();
ALTER EVENT TRIGGER scd_on_restore ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER scd_on_restore IS 'lets the grants, views and functions in a dump of an earlier release find their routines';
