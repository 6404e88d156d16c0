-- What 2.0 changes in the extension's own tables. New columns come in the order of stored.sql, and with its comments.

ALTER TABLE scd_dimensions ADD format integer NOT NULL DEFAULT 1;
COMMENT ON COLUMN scd_dimensions.format IS 'of the side tables; scd_maintain brings an older one up to date';
ALTER TABLE scd_dimensions ADD audit_paused_at bigint;
COMMENT ON COLUMN scd_dimensions.audit_pause IS 'during a pause: what the log will say of its end';
COMMENT ON COLUMN scd_dimensions.audit_paused_at IS 'while a trigger is disabled or missing: the revision that holds an image of the table';
ALTER TABLE scd_dimensions ADD members_table regclass;
ALTER TABLE scd_dimensions ADD live_masks text[] NOT NULL DEFAULT '{}', ADD live_masked text[] NOT NULL DEFAULT '{}',
    ADD keep_versions interval, ADD versions_from timestamptz, ADD live_actor text, ADD live_since jsonb NOT NULL DEFAULT '{}';
COMMENT ON COLUMN scd_dimensions.live_excluded IS 'the names and patterns of the live columns that are not tracked';
COMMENT ON COLUMN scd_dimensions.live_masks IS 'the names and patterns of the live columns of which only changes are recorded';
COMMENT ON COLUMN scd_dimensions.live_masked IS 'the columns that say when a masked one last changed';
COMMENT ON COLUMN scd_dimensions.live_actor IS 'the live column that names the writer where scd.actor does not';
COMMENT ON COLUMN scd_dimensions.live_since IS 'for each live column that came later, the time from which it is recorded';
COMMENT ON COLUMN scd_dimensions.keep_versions IS 'how long closed versions are kept; NULL for ever';
COMMENT ON COLUMN scd_dimensions.versions_from IS 'the time before which versions may have been dropped';
DROP VIEW IF EXISTS scd_internal."shard_channel";
ALTER TABLE scd_dimensions ADD shard_tables regclass[], ADD shard_bounds integer[], ADD pruned_before timestamptz;
COMMENT ON COLUMN scd_dimensions.pruned_before IS 'the latest versions_before of scd_prune';
COMMENT ON COLUMN scd_dimensions.shard_tables IS 'after scd_distribute: the table of calls, and the side tables of the shards';
COMMENT ON COLUMN scd_dimensions.shard_bounds IS 'the lowest hash of each shard, as scd last saw them';

ALTER TABLE scd_links ADD copy jsonb CHECK (jsonb_typeof(copy) = 'object'),
    ADD restate text NOT NULL DEFAULT 'always' CHECK (restate IN ('always', 'manual'));
COMMENT ON COLUMN scd_links.copy IS 'columns of the fact, each with the column of the version that it equals';

DROP INDEX IF EXISTS scd_dimensions_side_tables;
CREATE INDEX scd_dimensions_side_tables ON scd_dimensions
    USING gin ((ARRAY[marks_table, state_table, log_table, changes_table, rejects_table, members_table])) WITH (fastupdate = off);
COMMENT ON INDEX scd_dimensions_side_tables IS 'finds the dimension of a side table';

CREATE OR REPLACE VIEW scd_internal.dimensions AS SELECT * FROM scd_dimensions;
CREATE OR REPLACE VIEW scd_internal.links AS SELECT * FROM scd_links;

CREATE TABLE scd_internal.private_options (
    flow text PRIMARY KEY,
    target regclass NOT NULL,
    options jsonb NOT NULL
);
COMMENT ON TABLE scd_internal.private_options IS 'the conditions and scopes of flows; a dump carries them in the rows of their flows';

ALTER TABLE scd_internal.private_options ENABLE ROW LEVEL SECURITY;
CREATE POLICY givers_and_owners ON scd_internal.private_options FOR SELECT
    USING (EXISTS (SELECT FROM scd_internal.flows WHERE name = flow AND pg_catalog.pg_has_role(owner::oid, 'USAGE'))
           OR EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = target::oid AND pg_catalog.pg_has_role(relowner, 'USAGE'))
           OR pg_catalog.pg_has_role('pg_read_all_data', 'USAGE'));
GRANT SELECT ON scd_internal.private_options TO PUBLIC;

INSERT INTO scd_internal.private_options
SELECT name, target, pg_catalog.jsonb_object_agg(key, value) FROM scd_internal.flows, pg_catalog.jsonb_each(options)
WHERE key IN ('delete_when', 'reject_when', 'scope') GROUP BY name;
UPDATE scd_internal.flows f
SET options = f.options || (SELECT pg_catalog.jsonb_object_agg(key, '<hidden>'::text) FROM pg_catalog.jsonb_each(p.options))
FROM scd_internal.private_options p WHERE flow = name;
-- Its statistics may quote what is now hidden.
ANALYZE scd_internal.flows;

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

-- By name, since pg_upgrade refuses a regnamespace.
CREATE TABLE scd_schemas (
    live text PRIMARY KEY,
    history text NOT NULL,
    exclude text[] NOT NULL,
    mask text[] NOT NULL,
    except_tables text[] NOT NULL,
    options jsonb NOT NULL
);
COMMENT ON TABLE scd_schemas IS 'tracked schemas; change them with scd_track_schema';
SELECT pg_catalog.pg_extension_config_dump('scd_schemas', '');

CREATE VIEW scd_internal.schemas AS SELECT * FROM scd_schemas;
COMMENT ON VIEW scd_internal.schemas IS 'scd_schemas under a name that never changes';
GRANT SELECT, INSERT, UPDATE, DELETE ON scd_schemas, scd_internal.schemas TO PUBLIC;

CREATE TABLE scd_internal.fact_sources (
    fact regclass,
    source text,
    checkpoint bigint,
    columns text[],
    is_direct boolean NOT NULL DEFAULT false,
    numbering_storage oid[],
    PRIMARY KEY (fact, source)
);
COMMENT ON TABLE scd_internal.fact_sources IS 'the sources from which a fact table has rows, by qualified name; a query has the empty name';
COMMENT ON COLUMN scd_internal.fact_sources.checkpoint IS 'the last row that a flow loaded';
COMMENT ON COLUMN scd_internal.fact_sources.is_direct IS 'whether scd_load_facts has loaded it';
COMMENT ON COLUMN scd_internal.fact_sources.columns IS 'the columns of the fact table that the source filled';
SELECT pg_catalog.pg_extension_config_dump('scd_internal.fact_sources', 'WHERE false');
GRANT SELECT, INSERT, UPDATE, DELETE ON scd_internal.fact_sources TO PUBLIC;

CREATE TABLE scd_internal.fact_digests (
    fact regclass,
    digest bigint,
    PRIMARY KEY (fact, digest)
);
COMMENT ON TABLE scd_internal.fact_digests IS 'a hash of the rows of each scd_load_facts, and of the facts that each change of key moved';
ALTER TABLE scd_internal.fact_digests ENABLE ROW LEVEL SECURITY;
CREATE POLICY loaders ON scd_internal.fact_digests USING (pg_catalog.has_any_column_privilege(fact::oid, 'INSERT'));
CREATE POLICY readers ON scd_internal.fact_digests FOR SELECT
    USING (pg_catalog.has_table_privilege(fact::oid, 'SELECT') AND NOT pg_catalog.row_security_active(fact::oid));
GRANT SELECT, INSERT, DELETE ON scd_internal.fact_digests TO PUBLIC;
