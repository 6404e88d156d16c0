CREATE FUNCTION scd_internal.is_unchanged(earlier anyelement, later anyelement) RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_is_unchanged';
COMMENT ON FUNCTION scd_internal.is_unchanged IS 'whether a load would take two values outside the key for the same';
