-- The runs of flows.

CREATE TABLE scd_internal.runs (
    flow text,
    started_at timestamptz,
    finished_at timestamptz NOT NULL,
    source_rows bigint,
    rejected bigint,
    sqlstate text,
    message text,
    PRIMARY KEY (flow, started_at)
);
COMMENT ON TABLE scd_internal.runs IS 'recent runs of flows, which no dump holds; read them through scd_runs';

ALTER TABLE scd_internal.runs ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_flows ON scd_internal.runs
    USING (EXISTS (SELECT FROM scd_internal.flows WHERE name = flow AND pg_catalog.pg_has_role(owner::oid, 'USAGE')));
GRANT SELECT, INSERT, DELETE ON scd_internal.runs TO PUBLIC;
