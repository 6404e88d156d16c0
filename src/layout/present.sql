-- The present, for those who want the version that is valid now. present.c says why it is not now().

CREATE FUNCTION scd_internal.present() RETURNS timestamptz
    LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'scd_present';
COMMENT ON FUNCTION scd_internal.present IS 'the clock, as it was first read under this snapshot';

-- The leader evaluates a subquery for its workers, so the scan stays parallel.
CREATE FUNCTION scd_internal.present_sql() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '(SELECT scd_internal.present())';
COMMENT ON FUNCTION scd_internal.present_sql IS 'SQL for the present as a time';
