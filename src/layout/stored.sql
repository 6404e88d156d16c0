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
    pruned_before timestamptz
);
COMMENT ON TABLE scd_dimensions IS 'registered dimensions; change them with scd_alter';
COMMENT ON COLUMN scd_dimensions.added_columns IS 'the list that a column added later joins';
COMMENT ON COLUMN scd_dimensions.triggers IS 'whether plain DML makes versions';
COMMENT ON COLUMN scd_dimensions.live_table IS 'the table whose history this is; see scd_track';
COMMENT ON COLUMN scd_dimensions.live_columns IS 'the columns that follow the live table';
COMMENT ON COLUMN scd_dimensions.live_excluded IS 'the names and patterns of the live columns that are not tracked';
COMMENT ON COLUMN scd_dimensions.live_masks IS 'the names and patterns of the live columns of which only changes are recorded';
COMMENT ON COLUMN scd_dimensions.live_masked IS 'the columns that say when a masked one last changed';
COMMENT ON COLUMN scd_dimensions.live_actor IS 'the live column that names the writer where scd.actor does not';
COMMENT ON COLUMN scd_dimensions.live_since IS 'for each live column that came later, the time from which it is recorded';
COMMENT ON COLUMN scd_dimensions.keep_versions IS 'how long closed versions are kept; NULL for ever';
COMMENT ON COLUMN scd_dimensions.versions_from IS 'the time before which versions may have been dropped';
COMMENT ON COLUMN scd_dimensions.shard_tables IS 'after scd_distribute: the table of calls, and the side tables of the shards';
COMMENT ON COLUMN scd_dimensions.shard_bounds IS 'the lowest hash of each shard, as scd last saw them';
COMMENT ON COLUMN scd_dimensions.pruned_before IS 'the latest versions_before of scd_prune';
COMMENT ON COLUMN scd_dimensions.audit_columns IS 'fields of an audited row, in stored order; NULL for a dropped column';
COMMENT ON COLUMN scd_dimensions.audit_from IS 'oldest revision that can be rebuilt; NULL while changes are not captured';
COMMENT ON COLUMN scd_dimensions.audit_from_reason IS 'why nothing older can be rebuilt';
COMMENT ON COLUMN scd_dimensions.period_type IS 'the type of the period columns; if it has no zone, open_end and initial_from hold its values in UTC';
COMMENT ON COLUMN scd_dimensions.audit_pause IS 'during a pause: what the log will say of its end';
COMMENT ON COLUMN scd_dimensions.keep_audit IS 'how long revisions are kept; NULL for ever';
COMMENT ON COLUMN scd_dimensions.keep_marks IS 'how long marks and snapshot times are kept; NULL for ever';
COMMENT ON COLUMN scd_dimensions.format IS 'of the side tables; scd_maintain brings an older one up to date';
COMMENT ON COLUMN scd_dimensions.audit_paused_at IS 'while a trigger is disabled or missing: the revision that holds an image of the table';

CREATE INDEX scd_dimensions_side_tables ON scd_dimensions
    USING gin ((ARRAY[marks_table, state_table, log_table, changes_table, rejects_table, members_table])) WITH (fastupdate = off);
COMMENT ON INDEX scd_dimensions_side_tables IS 'finds the dimension of a side table';

-- Its rows are dumped through scd_dump.
SELECT pg_catalog.pg_extension_config_dump('scd_dimensions', 'WHERE false');

CREATE VIEW scd_internal.dimensions AS SELECT * FROM scd_dimensions;
COMMENT ON VIEW scd_internal.dimensions IS 'scd_dimensions under a name that never changes';

-- Row security would break a non-superuser's dump, so a trigger checks owners.
GRANT SELECT, INSERT, UPDATE, DELETE ON scd_dimensions, scd_internal.dimensions TO PUBLIC;

-- The columns mean what those of scd_dimensions do. The slots are those of audit_columns.
CREATE TABLE scd_internal.unregistered (
    dimension regclass PRIMARY KEY,
    key_slots integer[] NOT NULL,
    start_slot integer,
    side_schema text,
    audit_columns text[] NOT NULL,
    audit_from bigint,
    audit_from_at timestamptz,
    audit_from_reason text NOT NULL,
    audit_pause jsonb,
    audit_paused_at bigint,
    marks_table regclass,
    state_table regclass,
    log_table regclass,
    changes_table regclass,
    rejects_table regclass,
    members_table regclass
);
COMMENT ON TABLE scd_internal.unregistered IS 'former dimensions, whose side tables wait for the next registration';
SELECT pg_catalog.pg_extension_config_dump('scd_internal.unregistered', 'WHERE false');
GRANT SELECT, INSERT, UPDATE, DELETE ON scd_internal.unregistered TO PUBLIC;
