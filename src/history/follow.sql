-- Restating from SQL; restate.c and follow.c say how.

CREATE FUNCTION scd_internal.follow(dimension regclass, dry_run boolean) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_follow';
COMMENT ON FUNCTION scd_internal.follow IS 'brings every key of a linked dimension in line with its parents, and counts the rows';

CREATE FUNCTION scd_internal.restate_linked(dimension regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_restate_linked';
COMMENT ON FUNCTION scd_internal.restate_linked IS 'restates all that is linked to a dimension, whose rows may have changed unseen';
