-- Logical replication of all that scd stores; see mirror.c.

CREATE FUNCTION scd_internal.is_mirroring() RETURNS boolean
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'scd_sql_is_mirroring';
COMMENT ON FUNCTION scd_internal.is_mirroring IS 'whether this is a worker of a subscription that brings the catalogs';
