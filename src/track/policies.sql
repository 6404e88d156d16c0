-- The row security of a live table, applied to its history. admin/follow_rights.sql sets it up.

CREATE FUNCTION scd_internal.live_shows(version record) RETURNS boolean
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 AS 'MODULE_PATHNAME', 'scd_live_shows';
COMMENT ON FUNCTION scd_internal.live_shows IS 'whether the policies of the live table let the caller see a version, and the newest one of its key';
