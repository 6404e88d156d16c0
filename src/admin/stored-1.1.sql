-- The table through which the catalogs are dumped; see dumps.sql.

CREATE TABLE scd_dump (
    number bigint PRIMARY KEY,
    catalog text NOT NULL,
    data jsonb NOT NULL
);
COMMENT ON TABLE scd_dump IS 'always empty; a dump carries the rows of scd''s catalogs under this name';

SELECT pg_catalog.pg_extension_config_dump('scd_dump',
    'WHERE false UNION ALL SELECT pg_catalog.row_number() OVER (), * FROM scd_internal.catalog_rows()');
GRANT SELECT, INSERT ON scd_dump TO PUBLIC;
