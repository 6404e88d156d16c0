-- What 2.0 changes in the tables of earlier releases. New columns come in the order of stored.sql.

ALTER TABLE scd_dimensions ADD format integer NOT NULL DEFAULT 1;
ALTER TABLE scd_dimensions ADD audit_paused_at bigint;
ALTER TABLE scd_dimensions ADD members_table regclass;
ALTER TABLE scd_dimensions ADD live_masks text[] NOT NULL DEFAULT '{}', ADD live_masked text[] NOT NULL DEFAULT '{}',
    ADD keep_versions interval, ADD versions_from timestamptz, ADD live_actor text, ADD live_since jsonb NOT NULL DEFAULT '{}';
DROP VIEW IF EXISTS scd_internal."shard_channel";
ALTER TABLE scd_dimensions ADD shard_tables regclass[], ADD shard_bounds integer[], ADD pruned_before timestamptz,
    ADD live_until jsonb NOT NULL DEFAULT '{}';

ALTER TABLE scd_links ADD copy jsonb CHECK (jsonb_typeof(copy) = 'object'),
    ADD restate text NOT NULL DEFAULT 'always' CHECK (restate IN ('always', 'manual'));
COMMENT ON COLUMN scd_links.copy IS 'columns of the fact, each with the column of the version that it equals';

DROP INDEX IF EXISTS scd_dimensions_side_tables;
CREATE INDEX scd_dimensions_side_tables ON scd_dimensions
    USING gin ((ARRAY[marks_table, state_table, log_table, changes_table, rejects_table, members_table])) WITH (fastupdate = off);
COMMENT ON INDEX scd_dimensions_side_tables IS 'finds the dimension of a side table';

CREATE OR REPLACE VIEW scd_internal.dimensions AS SELECT * FROM scd_dimensions;
CREATE OR REPLACE VIEW scd_internal.links AS SELECT * FROM scd_links;

INSERT INTO scd_internal.private_options
SELECT name, target, pg_catalog.jsonb_object_agg(key, value) FROM scd_internal.flows, pg_catalog.jsonb_each(options)
WHERE key IN ('delete_when', 'reject_when', 'scope') GROUP BY name;
UPDATE scd_internal.flows f
SET options = f.options || (SELECT pg_catalog.jsonb_object_agg(key, '<hidden>'::text) FROM pg_catalog.jsonb_each(p.options))
FROM scd_internal.private_options p WHERE flow = name;
-- Its statistics may quote what is now hidden.
ANALYZE scd_internal.flows;
