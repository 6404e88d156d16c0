-- The catalog of links: which column of a fact table points at which dimension.

CREATE TABLE scd_links (
    fact regclass,
    key_column text,
    dimension regclass NOT NULL,
    business_key text[] NOT NULL CHECK (array_ndims(business_key) = 1),
    at text,
    missing text NOT NULL CHECK (missing IN ('null', 'error', 'infer')),
    early text NOT NULL CHECK (early IN ('first', 'missing')),
    restated_revision bigint,
    restated_at timestamptz,
    missing_key text,
    copy jsonb CHECK (jsonb_typeof(copy) = 'object'),
    restate text NOT NULL DEFAULT 'always' CHECK (restate IN ('always', 'manual')),
    PRIMARY KEY (fact, key_column)
);
COMMENT ON TABLE scd_links IS 'links from facts to dimensions; change them with scd_link and scd_unlink';
COMMENT ON COLUMN scd_links.business_key IS 'columns of the fact, in the order of the dimension''s business key';
COMMENT ON COLUMN scd_links.restated_revision IS 'revision of the dimension that a flow last restated the facts to';
COMMENT ON COLUMN scd_links.missing_key IS 'the surrogate key for a fact without a version';
COMMENT ON COLUMN scd_links.copy IS 'columns of the fact, each with the column of the version that it equals';

-- Its rows are dumped through scd_dump.
SELECT pg_catalog.pg_extension_config_dump('scd_links', 'WHERE false');

CREATE VIEW scd_internal.links AS SELECT * FROM scd_links;
COMMENT ON VIEW scd_internal.links IS 'scd_links under a name that never changes';

GRANT SELECT, INSERT, UPDATE, DELETE ON scd_links, scd_internal.links TO PUBLIC;
