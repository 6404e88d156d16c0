-- The catalog of former dimensions.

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
    members_table regclass,
    lasting jsonb NOT NULL
);
COMMENT ON TABLE scd_internal.unregistered IS 'former dimensions, whose side tables wait for the next registration';
COMMENT ON COLUMN scd_internal.unregistered.lasting IS 'the fields of its catalog row that tell of the stored rows: pruned versions, secrets and later columns';
SELECT pg_catalog.pg_extension_config_dump('scd_internal.unregistered', 'WHERE false');
GRANT SELECT, INSERT, UPDATE, DELETE ON scd_internal.unregistered TO PUBLIC;
