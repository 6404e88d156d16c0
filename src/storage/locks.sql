-- Taking turns on a dimension. locks.c gives the order of the locks.

CREATE FUNCTION scd_internal.queue(dimension regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_queue';
COMMENT ON FUNCTION scd_internal.queue IS 'waits for loads and restores of the dimension, and keeps them out until commit';

CREATE FUNCTION scd_internal.require_read_committed(operation text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_check_isolation';
COMMENT ON FUNCTION scd_internal.require_read_committed IS 'raises 0A000 at a stricter isolation level';

CREATE PROCEDURE scd_internal.commit_if_allowed()
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_commit_if_allowed';
COMMENT ON PROCEDURE scd_internal.commit_if_allowed IS 'commits, and so gives up all locks, unless the call is part of a larger transaction';
