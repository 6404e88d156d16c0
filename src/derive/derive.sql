-- Derived columns.

CREATE FUNCTION scd_internal.derived_kinds() RETURNS TABLE (kind text, types regtype[], needs_history boolean, describes_write boolean)
    LANGUAGE c STABLE ROWS 9 AS 'MODULE_PATHNAME', 'scd_derived_kinds';
COMMENT ON FUNCTION scd_internal.derived_kinds IS 'what a derived column can hold, and in which types; NULL for that of a source column';
