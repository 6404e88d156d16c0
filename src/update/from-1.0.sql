-- What 1.1 changed in the extension's own tables.

ALTER TABLE scd_dimensions ADD period_type text NOT NULL DEFAULT 'timestamptz' CHECK (period_type IN ('timestamptz', 'timestamp', 'date'));
ALTER TABLE scd_dimensions ADD grain text NOT NULL DEFAULT 'microsecond';
ALTER TABLE scd_dimensions ADD inclusive_end boolean NOT NULL DEFAULT false;
ALTER TABLE scd_dimensions ADD flag_values text[];
COMMENT ON COLUMN scd_dimensions.period_type IS 'the type of the period columns; if it has no zone, open_end and initial_from hold its values in UTC';
ALTER TABLE scd_dimensions ADD type0 text[] NOT NULL DEFAULT '{}';
ALTER TABLE scd_dimensions ADD type1_all text[] NOT NULL DEFAULT '{}';
ALTER TABLE scd_dimensions ADD derived jsonb NOT NULL DEFAULT '{}' CHECK (jsonb_typeof(derived) = 'object');
ALTER TABLE scd_dimensions ADD side_schema text;
ALTER TABLE scd_dimensions DROP CONSTRAINT scd_dimensions_surrogate_check,
    ADD CHECK (surrogate IN ('identity', 'deterministic', 'default', 'none'));

ALTER TABLE scd_links ADD missing_key text, DROP CONSTRAINT scd_links_missing_check,
    ADD CONSTRAINT scd_links_missing_check CHECK (missing IN ('null', 'error', 'infer'));
COMMENT ON COLUMN scd_links.missing_key IS 'the surrogate key for a fact without a version';

CREATE TABLE scd_internal.fact_rejects (
    fact regclass PRIMARY KEY,
    rejects_table regclass NOT NULL
);
COMMENT ON TABLE scd_internal.fact_rejects IS 'the table in which loads of a fact table set rows aside';

SELECT pg_catalog.pg_extension_config_dump('scd_internal.fact_rejects', 'WHERE false');

GRANT SELECT, INSERT, UPDATE, DELETE ON scd_internal.fact_rejects TO PUBLIC;

ALTER TABLE scd_dimensions ADD audit_pause jsonb, ADD keep_audit interval, ADD keep_marks interval;
ALTER TABLE scd_dimensions ADD live_table regclass UNIQUE, ADD live_columns text[] NOT NULL DEFAULT '{}',
    ADD live_excluded text[] NOT NULL DEFAULT '{}', ADD live_partitions regclass[] NOT NULL DEFAULT '{}';
COMMENT ON COLUMN scd_dimensions.live_table IS 'the table whose history this is; see scd_track';
COMMENT ON COLUMN scd_dimensions.live_columns IS 'the columns that follow the live table';
COMMENT ON COLUMN scd_dimensions.live_excluded IS 'the columns of the live table that are not tracked';
COMMENT ON COLUMN scd_dimensions.audit_pause IS 'while a trigger is disabled: where the audit goes on from if nothing is written';
COMMENT ON COLUMN scd_dimensions.keep_audit IS 'how long revisions are kept; NULL for ever';
COMMENT ON COLUMN scd_dimensions.keep_marks IS 'how long marks and snapshot times are kept; NULL for ever';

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

CREATE TABLE scd_dump (
    number bigint PRIMARY KEY,
    catalog text NOT NULL,
    data jsonb NOT NULL
);
COMMENT ON TABLE scd_dump IS 'always empty; a dump carries the rows of scd''s catalogs under this name';

SELECT pg_catalog.pg_extension_config_dump('scd_dump',
    'WHERE false UNION ALL SELECT pg_catalog.row_number() OVER (), * FROM scd_internal.catalog_rows()');
GRANT SELECT, INSERT ON scd_dump TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('scd_dimensions', 'WHERE false');
SELECT pg_catalog.pg_extension_config_dump('scd_links', 'WHERE false');
SELECT pg_catalog.pg_extension_config_dump('scd_internal.flows', 'WHERE false');
