-- The options of flows that not every role may read.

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
