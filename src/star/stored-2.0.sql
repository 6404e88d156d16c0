-- What is known of the loads of fact tables.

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
