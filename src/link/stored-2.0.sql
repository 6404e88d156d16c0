-- What recognises a repeated load of facts.

CREATE TABLE scd_internal.fact_digests (
    fact regclass,
    digest bigint,
    PRIMARY KEY (fact, digest)
);
COMMENT ON TABLE scd_internal.fact_digests IS 'hashes of each scd_load_facts and of a sample of its rows, and of the facts that each change of key moved';
-- pg_dump refuses a table with row security, and so gets these rows from catalog_rows alone.
ALTER TABLE scd_internal.fact_digests ENABLE ROW LEVEL SECURITY;
CREATE POLICY loaders ON scd_internal.fact_digests USING (pg_catalog.has_any_column_privilege(fact::oid, 'INSERT'));
CREATE POLICY readers ON scd_internal.fact_digests FOR SELECT
    USING (pg_catalog.has_table_privilege(fact::oid, 'SELECT') AND NOT pg_catalog.row_security_active(fact::oid));
GRANT SELECT, INSERT, DELETE ON scd_internal.fact_digests TO PUBLIC;
