-- Rows that come or go with a partition.

CREATE FUNCTION scd_internal.record_partitions(dimension regclass, leaves regclass[], arrive boolean, arguments jsonb) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_record_partitions';
COMMENT ON FUNCTION scd_internal.record_partitions IS 'makes a revision that inserts or removes the rows of some tables';
