-- What 2.0 changes in the extension's own tables. New columns come in the order of stored.sql, and with its comments.

ALTER TABLE scd_dimensions ADD format integer NOT NULL DEFAULT 1;
COMMENT ON COLUMN scd_dimensions.format IS 'of the side tables; scd_maintain brings an older one up to date';

CREATE OR REPLACE VIEW scd_internal.dimensions AS SELECT * FROM scd_dimensions;
CREATE OR REPLACE VIEW scd_internal.links AS SELECT * FROM scd_links;
