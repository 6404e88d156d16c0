-- A load runs with the caller's rights.
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/loading.psql

CALL fresh();
CREATE TABLE s AS SELECT k, v, w, 'hidden' AS secret FROM parse('a 2:a');
CREATE ROLE regress_scd_loader;
CREATE FUNCTION as_loader(arguments text) RETURNS text SET role = regress_scd_loader
    SET client_min_messages = warning RETURN apply(arguments);

-- It needs SELECT, INSERT and UPDATE on the dimension, and SELECT on the source columns it reads.
GRANT INSERT, UPDATE ON d TO regress_scd_loader;
SELECT as_loader($$'d', 's', as_of => day(1)$$);
GRANT SELECT ON d TO regress_scd_loader;
SELECT as_loader($$'d', 's', as_of => day(1)$$);
GRANT SELECT (k, v, w) ON s TO regress_scd_loader;
SELECT as_loader($$'d', 's', as_of => day(1), delete_when => 'secret IS NULL'$$);
SELECT as_loader($$'d', 's', as_of => day(1)$$);
SELECT username FROM scd_log('d') WHERE operation = 'LOAD';

-- DELETE is needed only to remove a row.
SELECT as_loader($$'d', 's', as_of => day(2), delete_when => 'k = 1'$$);
SELECT as_loader($$'d', 's', as_of => day(1), mode => 'snapshot', delete_when => 'k = 1', corrections => 'apply'$$);
GRANT DELETE ON d TO regress_scd_loader;
SELECT as_loader($$'d', 's', as_of => day(1), mode => 'snapshot', delete_when => 'k = 1', corrections => 'apply'$$);

-- Rows that a policy hid would look absent, so row security is refused on either side.
ALTER TABLE s ENABLE ROW LEVEL SECURITY;
CREATE POLICY one ON s USING (k = 1);
CREATE VIEW v WITH (security_invoker) AS SELECT k, v, w FROM s;
GRANT SELECT ON v TO regress_scd_loader;
SELECT as_loader($$'d', mode => 'snapshot', $$ || source)
FROM unnest(ARRAY[$$source => 's'$$, $$source => 'v'$$, $$query => 'SELECT k, v, w FROM s', dry_run => true$$]) source;
SHOW row_security;
ALTER TABLE s DISABLE ROW LEVEL SECURITY;
ALTER TABLE d ENABLE ROW LEVEL SECURITY;
SELECT as_loader($$'d', 's'$$);
SELECT history();

-- Checkpoints name files, so they too are for those who may read or load the table.
REVOKE ALL ON d FROM regress_scd_loader;
SET ROLE regress_scd_loader;
SELECT * FROM scd_internal.checkpoints('d', 'flow');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA loading CASCADE;
DROP ROLE regress_scd_loader;
