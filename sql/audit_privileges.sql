-- The audit is for roles that can read the whole dimension. Only the owner repairs.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA audit_rights;
SET search_path = audit_rights, public;

CREATE ROLE regress_scd_owner;
CREATE ROLE regress_scd_reader;
GRANT ALL ON SCHEMA audit_rights TO PUBLIC;
CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
    EXECUTE statement;
    RETURN 'ok';
EXCEPTION WHEN insufficient_privilege THEN
    RETURN 'denied';
END $$;
CREATE VIEW outcomes AS
SELECT kind, string_agg(outcome(statement), ' ')
FROM (VALUES ('read', $$SELECT scd_log('d')$$), ('read', $$SELECT scd_changes('d', 1, 1)$$), ('read', $$SELECT scd_revision('d')$$),
             ('read', $$SELECT scd_rejects('d')$$), ('read', 'SELECT scd_at_revision(NULL::d, 0)'),
             ('read', 'SELECT scd_internal.changed_keys(NULL::d, 0)'),
             ('repair', $$CALL scd_restore('d', 0)$$), ('repair', $$CALL scd_forget('d', '{"k": 9}', true)$$),
             ('repair', $$CALL scd_prune('d', '2000-01-01')$$), ('repair', $$SELECT scd_internal.lock_out_writers('d')$$),
             ('side tables', 'TABLE d_scd_changes'), ('side tables', 'DELETE FROM d_scd_log WHERE false')) call(kind, statement)
GROUP BY 1 ORDER BY 1;
GRANT SELECT ON outcomes TO PUBLIC;

SET ROLE regress_scd_owner;
CREATE TABLE d (k int, v text) PARTITION BY HASH (k);
CREATE TABLE d0 PARTITION OF d FOR VALUES WITH (MODULUS 1, REMAINDER 0);
SELECT scd_register('d', '{k}', scd_type => 1);
INSERT INTO d VALUES (1, 'a');
TABLE outcomes;

-- Writing, or reading some columns, is not enough.
GRANT SELECT (k), INSERT, UPDATE, DELETE ON d TO regress_scd_reader;
SET ROLE regress_scd_reader;
TABLE outcomes;
SELECT * FROM scd_changes('d', 0);

RESET ROLE;
GRANT SELECT (v) ON d TO regress_scd_reader;
SET ROLE regress_scd_reader;
TABLE outcomes;

-- A look-up by key needs no more than a scan does.
INSERT INTO d VALUES (2, 'b');
SELECT username, data FROM scd_changes('d', scd_revision('d'));

-- Row security closes the audit, also to an owner who is subject to it.
RESET ROLE;
ALTER TABLE d ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET ROLE regress_scd_reader;
TABLE outcomes;
SET ROLE regress_scd_owner;
TABLE outcomes;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA audit_rights CASCADE;
DROP ROLE regress_scd_owner, regress_scd_reader;
