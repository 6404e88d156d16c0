-- The catalog of flows.

CREATE TYPE scd_internal.qualified_name AS (schema name, relation name);
COMMENT ON TYPE scd_internal.qualified_name IS 'the name of a relation, which need not exist';

-- The source is stored by name, so that it can be swapped, or left out of a dump.
CREATE TABLE scd_internal.flows (
    name text PRIMARY KEY,
    owner regrole NOT NULL,
    target regclass NOT NULL,
    source_names scd_internal.qualified_name[] NOT NULL CHECK (array_ndims(source_names) = 1),
    options jsonb NOT NULL CHECK (jsonb_typeof(options) = 'object'),
    search_path text,
    after text[] NOT NULL CHECK (array_ndims(after) = 1),
    checkpoint_column text,
    fact_checkpoint bigint,
    numbering_storage oid[],
    last_run_at timestamptz,
    last_run_rows bigint
);
COMMENT ON TABLE scd_internal.flows IS 'stored loads; read them through scd_flows';
COMMENT ON COLUMN scd_internal.flows.source_names IS
    'the given name, then those it was renamed to; the first that exists counts';
COMMENT ON COLUMN scd_internal.flows.search_path IS 'the path that the conditions in options were written for';
COMMENT ON COLUMN scd_internal.flows.fact_checkpoint IS
    'a dimension keeps its own checkpoints, so that a restore rewinds them';
COMMENT ON COLUMN scd_internal.flows.numbering_storage IS
    'the sequence, its file and its table''s file when rows were last loaded';

-- Its rows are dumped through scd_dump.
SELECT pg_catalog.pg_extension_config_dump('scd_internal.flows', 'WHERE false');

GRANT SELECT, INSERT, UPDATE, DELETE ON scd_internal.flows TO PUBLIC;
