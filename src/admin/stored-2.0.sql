-- The catalog of tracked schemas.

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
