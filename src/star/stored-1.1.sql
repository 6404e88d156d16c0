-- Where the bad rows of fact tables go.

CREATE TABLE scd_internal.fact_rejects (
    fact regclass PRIMARY KEY,
    rejects_table regclass NOT NULL
);
COMMENT ON TABLE scd_internal.fact_rejects IS 'the table in which loads of a fact table set rows aside';

-- Its rows are dumped through scd_dump.
SELECT pg_catalog.pg_extension_config_dump('scd_internal.fact_rejects', 'WHERE false');

GRANT SELECT, INSERT, UPDATE, DELETE ON scd_internal.fact_rejects TO PUBLIC;
