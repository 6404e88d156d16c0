-- Whether the audit still tells the story of the table.

CREATE FUNCTION scd_internal.verify_audit(dimension regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_verify_audit';
COMMENT ON FUNCTION scd_internal.verify_audit IS 'raises 22000 where the log, the stored changes and the rows first disagree';

CREATE FUNCTION scd_internal.audit_problems(d scd_internal.dimensions)
RETURNS TABLE (severity text, problem text, detail text, hint text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cause text;
BEGIN
    IF d.audit_from IS NOT NULL AND (d.shard_bounds IS NOT NULL OR NOT EXISTS (SELECT FROM scd_internal.damaged_side_tables(d))) THEN
        PERFORM scd_internal.verify_audit(d.dimension);
    END IF;
EXCEPTION
    WHEN insufficient_privilege THEN
        RETURN;
    WHEN object_not_in_prerequisite_state THEN
        GET STACKED DIAGNOSTICS cause = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
        RETURN QUERY VALUES ('error', 'audit_mismatch', rtrim(format('The audit cannot be read: %s. %s', SQLERRM, cause)), hint);
    -- A stored value may no longer fit its domain, or may name a dropped object.
    WHEN data_exception OR integrity_constraint_violation OR syntax_error_or_access_rule_violation THEN
        GET STACKED DIAGNOSTICS cause = PG_EXCEPTION_DETAIL;
        RETURN QUERY VALUES ('error', 'audit_mismatch', rtrim(format('Not every revision can be rebuilt: %s. %s', SQLERRM, cause)),
                             'Restore a backup, or check the rows and drop the audit so far with scd_prune.');
END
$$;
COMMENT ON FUNCTION scd_internal.audit_problems IS 'the first disagreement between a dimension and its audit, if the caller can read both';
