-- What 1.1 changed in the tables of 1.0.

ALTER TABLE scd_dimensions ADD period_type text NOT NULL DEFAULT 'timestamptz' CHECK (period_type IN ('timestamptz', 'timestamp', 'date'));
ALTER TABLE scd_dimensions ADD grain text NOT NULL DEFAULT 'microsecond';
ALTER TABLE scd_dimensions ADD inclusive_end boolean NOT NULL DEFAULT false;
ALTER TABLE scd_dimensions ADD flag_values text[];
ALTER TABLE scd_dimensions ADD type0 text[] NOT NULL DEFAULT '{}';
ALTER TABLE scd_dimensions ADD type1_all text[] NOT NULL DEFAULT '{}';
ALTER TABLE scd_dimensions ADD derived jsonb NOT NULL DEFAULT '{}' CHECK (jsonb_typeof(derived) = 'object');
ALTER TABLE scd_dimensions ADD side_schema text;
ALTER TABLE scd_dimensions DROP CONSTRAINT scd_dimensions_surrogate_check,
    ADD CHECK (surrogate IN ('identity', 'deterministic', 'default', 'none'));

ALTER TABLE scd_links ADD missing_key text, DROP CONSTRAINT scd_links_missing_check,
    ADD CONSTRAINT scd_links_missing_check CHECK (missing IN ('null', 'error', 'infer'));
COMMENT ON COLUMN scd_links.missing_key IS 'the surrogate key for a fact without a version';

ALTER TABLE scd_dimensions ADD audit_pause jsonb, ADD keep_audit interval, ADD keep_marks interval;
ALTER TABLE scd_dimensions ADD live_table regclass UNIQUE, ADD live_columns text[] NOT NULL DEFAULT '{}',
    ADD live_excluded text[] NOT NULL DEFAULT '{}', ADD live_partitions regclass[] NOT NULL DEFAULT '{}';

SELECT pg_catalog.pg_extension_config_dump('scd_dimensions', 'WHERE false');
SELECT pg_catalog.pg_extension_config_dump('scd_links', 'WHERE false');
SELECT pg_catalog.pg_extension_config_dump('scd_internal.flows', 'WHERE false');
