-- The views of flows, and those to watch.

-- Flows of other roles are left out, because the caller could not run them.
CREATE VIEW scd_internal.flow_needs AS
    SELECT f.name, earlier.name AS needs
    FROM scd_internal.flows f JOIN scd_internal.flows earlier ON earlier.owner::oid = f.owner::oid
    WHERE earlier.name = ANY (f.after)
       OR EXISTS (SELECT FROM scd_links l WHERE l.fact::oid = f.target::oid AND l.dimension::oid = earlier.target::oid);
COMMENT ON VIEW scd_internal.flow_needs IS 'which flow runs after which, by its own wish or through a link';
GRANT SELECT ON scd_internal.flow_needs TO PUBLIC;

-- One damaged dimension must not hide the other flows.
CREATE VIEW scd_flows AS
    SELECT name, owner, target, coalesce(f.options OPERATOR(pg_catalog.->>) 'file', scd_internal.flow_source_name(f)) AS source, (scd_internal.with_private_options(f)).options,
           after, checkpoint_column,
           CASE WHEN pg_catalog.has_table_privilege(target::oid, 'SELECT')
                     AND NOT EXISTS (SELECT FROM scd_internal.dimensions d, scd_internal.damaged_side_tables(d)
                                     WHERE d.dimension::oid = target::oid)
                THEN scd_internal.flow_checkpoint(f) END AS checkpoint,
           last_run_at, last_run_rows
    FROM scd_internal.flows f;
COMMENT ON VIEW scd_flows IS 'each flow with its checkpoint and its last successful run';

CREATE VIEW scd_runs WITH (security_barrier) AS
    SELECT flow, started_at, finished_at, CASE WHEN sqlstate IS NULL THEN 'succeeded' ELSE 'failed' END AS status,
           source_rows, rejected, sqlstate, CASE WHEN pg_catalog.pg_has_role(owner::oid, 'USAGE') THEN message END AS message
    FROM scd_internal.runs JOIN scd_internal.flows ON name = flow
    WHERE pg_catalog.pg_has_role(owner::oid, 'USAGE') OR pg_catalog.pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW scd_runs IS 'recent runs of the caller''s flows; a monitor sees all, without their messages';

CREATE VIEW scd_status WITH (security_barrier) AS
    SELECT dimension,
           greatest(last_load_at, (SELECT pg_catalog.max(last_run_at) FROM scd_internal.flows WHERE target::oid = dimension::oid)) AS last_load_at,
           (SELECT pg_catalog.max(finished_at) FROM scd_internal.runs JOIN scd_internal.flows ON name = flow
            WHERE target::oid = dimension::oid AND sqlstate IS NOT NULL) AS last_failure_at,
           revision, versions, rejects,
           scd_internal.total_bytes(VARIADIC pg_catalog.array_append(partitions, dimension)) AS table_bytes,
           scd_internal.total_bytes(marks_table, state_table) AS marks_bytes,
           scd_internal.total_bytes(log_table, changes_table, rejects_table) AS audit_bytes
    FROM scd_dimensions, scd_internal.activity(dimension)
    WHERE scd_internal.may_watch(dimension);
COMMENT ON VIEW scd_status IS 'the last load, the last failure and the sizes of each dimension that the caller can read; a monitor sees all';
