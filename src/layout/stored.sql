-- The catalog of dimensions.
--
-- A new column goes last, with a default that means what earlier versions did: their dumps lack it.
-- The newest transition in src/update/ adds it too.

-- Columns are stored by name, because their numbers shift in a dump.
CREATE TABLE scd_dimensions (
    dimension regclass PRIMARY KEY,
    business_key text[] NOT NULL,
    type1 text[] NOT NULL,
    type2 text[] NOT NULL,
    scd_type integer NOT NULL CHECK (scd_type IN (1, 2)),
    type1_scope text NOT NULL CHECK (type1_scope IN ('current', 'all')),
    added_columns text NOT NULL CHECK (added_columns IN ('type1', 'type2', 'unmanaged')),
    valid_from text,
    valid_to text,
    is_current text,
    open_end timestamptz,
    initial_from timestamptz NOT NULL,
    surrogate text NOT NULL CHECK (surrogate IN ('identity', 'deterministic', 'default', 'none')),
    surrogate_key text,
    guard text CHECK (guard IN ('exclusion', 'trigger')),
    triggers boolean NOT NULL,
    audit boolean NOT NULL,
    time_zone text NOT NULL,
    audit_columns text[] NOT NULL,
    audit_from bigint,
    audit_from_at timestamptz,
    audit_from_reason text NOT NULL,
    partitions regclass[] NOT NULL,
    marks_table regclass,
    state_table regclass,
    log_table regclass,
    changes_table regclass,
    rejects_table regclass,
    period_type text NOT NULL DEFAULT 'timestamptz' CHECK (period_type IN ('timestamptz', 'timestamp', 'date')),
    grain text NOT NULL DEFAULT 'microsecond',
    inclusive_end boolean NOT NULL DEFAULT false,
    flag_values text[],
    type0 text[] NOT NULL DEFAULT '{}',
    type1_all text[] NOT NULL DEFAULT '{}',
    derived jsonb NOT NULL DEFAULT '{}' CHECK (jsonb_typeof(derived) = 'object'),
    side_schema text,
    audit_pause jsonb,
    keep_audit interval,
    keep_marks interval,
    live_table regclass UNIQUE,
    live_columns text[] NOT NULL DEFAULT '{}',
    live_excluded text[] NOT NULL DEFAULT '{}',
    live_partitions regclass[] NOT NULL DEFAULT '{}',
    format integer NOT NULL DEFAULT 1,
    audit_paused_at bigint,
    members_table regclass,
    live_masks text[] NOT NULL DEFAULT '{}',
    live_masked text[] NOT NULL DEFAULT '{}',
    keep_versions interval,
    versions_from timestamptz,
    live_actor text,
    live_since jsonb NOT NULL DEFAULT '{}',
    shard_tables regclass[],
    shard_bounds integer[],
    pruned_before timestamptz,
    live_until jsonb NOT NULL DEFAULT '{}'
);
COMMENT ON TABLE scd_dimensions IS 'registered dimensions; change them with scd_alter';

CREATE INDEX scd_dimensions_side_tables ON scd_dimensions
    USING gin ((ARRAY[marks_table, state_table, log_table, changes_table, rejects_table, members_table])) WITH (fastupdate = off);
COMMENT ON INDEX scd_dimensions_side_tables IS 'finds the dimension of a side table';

-- Its rows are dumped through scd_dump.
SELECT pg_catalog.pg_extension_config_dump('scd_dimensions', 'WHERE false');

CREATE VIEW scd_internal.dimensions AS SELECT * FROM scd_dimensions;
COMMENT ON VIEW scd_internal.dimensions IS 'scd_dimensions under a name that never changes';

-- Row security would break a non-superuser's dump, so a trigger checks owners.
GRANT SELECT, INSERT, UPDATE, DELETE ON scd_dimensions, scd_internal.dimensions TO PUBLIC;
