-- Pruning the audit.

CREATE FUNCTION scd_internal.prune_audit(d scd_internal.dimensions, before timestamptz) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    last bigint;
    last_at timestamptz;
BEGIN
    -- Concurrent writers can finish out of order, and the trail must keep no holes.
    EXECUTE format('SELECT revision, changed_at FROM %s WHERE revision <= least($2, '
                   '(SELECT min(revision) - 1 FROM %1$s WHERE changed_at >= $1)) ORDER BY revision DESC LIMIT 1', d.log_table)
        INTO last, last_at USING before, scd_internal.revision(d.dimension);
    -- An erasure still needs the moves between keys, and the restores that went back across one; see audit/format.h.
    EXECUTE format($sql$
        WITH pruned AS (DELETE FROM %s WHERE revision BETWEEN 0 AND $1 RETURNING revision, operation, details #>> '{arguments,revision}' AS target),
             rejects AS (DELETE FROM %s WHERE revision BETWEEN 0 AND $1),
             changes AS (DELETE FROM %s WHERE revision <= $1 AND (relation NOT IN ('w', 'e', 't', 'h', 'u', 'x') OR lines = ''))
        INSERT INTO %3$s SELECT revision, -1, 'u', 1, target FROM pruned WHERE operation = 'RESTORE' AND EXISTS (
            SELECT FROM %3$s move WHERE relation IN ('w', 'e') AND move.revision > target::bigint AND move.revision < pruned.revision)$sql$,
        d.log_table, d.rejects_table, d.changes_table) USING last;
    UPDATE scd_internal.dimensions SET audit_from = last, audit_from_at = last_at, audit_from_reason = 'the audit was pruned'
    WHERE dimension = d.dimension AND audit_from < last;
END
$$;
COMMENT ON FUNCTION scd_internal.prune_audit IS 'drops the revisions from before a time, and moves the horizon to the last of them';

CREATE FUNCTION scd_internal.lock_out_writers(dimension regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_pause_writers';
COMMENT ON FUNCTION scd_internal.lock_out_writers IS 'waits for every writer of the dimension, and keeps them out until commit';
