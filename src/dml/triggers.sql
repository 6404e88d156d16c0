-- The trigger functions of a dimension. trigger_kinds.sql says when each fires.

CREATE FUNCTION scd_internal.begin_statement() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_begin_statement';
COMMENT ON FUNCTION scd_internal.begin_statement IS 'waits for loads, and starts collecting what a statement changes';

CREATE FUNCTION scd_internal.end_statement() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_end_statement';
COMMENT ON FUNCTION scd_internal.end_statement IS 'records the net effect of an outermost statement as a revision';

CREATE FUNCTION scd_internal.before_truncate() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_before_truncate';
COMMENT ON FUNCTION scd_internal.before_truncate IS 'audits the rows that TRUNCATE removes, and clears their known instants';

CREATE FUNCTION scd_internal.await_turn() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_await_turn';
COMMENT ON FUNCTION scd_internal.await_turn IS 'makes an edit by hand wait for other writers of its period before its row is stored';

CREATE FUNCTION scd_internal.version_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_version_row';
COMMENT ON FUNCTION scd_internal.version_row IS 'gives a written row its period, and passes over closed versions';

CREATE FUNCTION scd_internal.after_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_after_row';
COMMENT ON FUNCTION scd_internal.after_row IS 'keeps the version that a write closed, guards against overlaps, and audits the write';

CREATE FUNCTION scd_internal.check_foreign_keys(dimension regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_check_foreign_keys';
COMMENT ON FUNCTION scd_internal.check_foreign_keys IS 'raises 55000 for a foreign key whose action would go wrong once plain DML makes versions';
