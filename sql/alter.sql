-- scd_alter, the switch for triggers, and scd_unregister.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA altering;
SET search_path = altering, public;

CREATE TABLE d (k int, a text, b text, c text);
SELECT scd_register('d', '{k}', type2 => '{c}', type1 => '{b}');
CREATE VIEW setup AS
SELECT type1, type2, type1_scope, guard, triggers, (SELECT count(*) FROM pg_constraint WHERE conrelid = dimension AND contype = 'x')
FROM scd_dimensions WHERE dimension::text = 'd';
CREATE VIEW horizon AS SELECT audit, audit_from, audit_from_at IS NOT NULL, audit_from_reason FROM scd_dimensions WHERE dimension::text = 'd';

-- NULL keeps, and a listed column moves.
SELECT scd_alter('d');
TABLE setup;
SELECT scd_alter('d', type2 => '{A,b}', type1 => '{c}', type1_scope => 'all');
TABLE setup;
SELECT scd_alter('d', type1 => '{valid_to}');
SELECT scd_alter('d', type1 => '{a}', type2 => '{a}');
SELECT scd_alter('d', type1 => '{z}');
SELECT scd_alter('d', type1_scope => 'some');
SELECT scd_alter('setup');

-- Guards
SELECT scd_alter('d', guard => 'trigger');
TABLE setup;
SELECT scd_alter('d', guard => 'exclusion');
TABLE setup;

-- Nothing can be rebuilt from before a time without audit.
TABLE horizon;
SELECT scd_alter('d', audit => false);
TABLE horizon;
SELECT scd_alter('d', audit => true);
TABLE horizon;
ALTER TABLE d DISABLE TRIGGER ALL;
TABLE horizon;
ALTER TABLE d ENABLE TRIGGER ALL;
TABLE horizon;
SELECT DISTINCT tgenabled FROM pg_trigger WHERE tgrelid = 'd'::regclass;
CREATE TRIGGER mine BEFORE UPDATE ON d FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
ALTER TABLE d DISABLE TRIGGER mine;
DROP TRIGGER mine ON d;
TABLE horizon;
DROP TRIGGER "0_scd_row" ON d;
TABLE horizon;
SELECT scd_register('d', '{k}', type2 => '{a,b}', type1 => '{c}', type1_scope => 'all');
TABLE horizon;

-- Switching triggers, twice or not, leaves the audit alone.
CREATE VIEW versioning AS
SELECT (SELECT tgenabled FROM pg_trigger WHERE tgrelid::regclass::text = 'd' AND tgname = '~scd_version'),
       pg_get_indexdef(to_regclass('d_scd_open'));
SELECT scd_enable_triggers('d'), scd_enable_triggers('d');
TABLE versioning;
SELECT scd_disable_triggers('d'), scd_disable_triggers('d');
TABLE versioning;
-- scd's index goes under any name, and the user's stays under any.
SELECT scd_enable_triggers('d');
ALTER INDEX d_scd_open RENAME TO renamed;
CREATE UNIQUE INDEX d_scd_open ON d (k) WHERE is_current;
SELECT scd_disable_triggers('d');
SELECT to_regclass('renamed') AS scds, to_regclass('d_scd_open') AS users;
DROP INDEX d_scd_open;
TABLE horizon;

CREATE TABLE no_history (k int, v text);
SELECT scd_register('no_history', '{k}', scd_type => 1);
SELECT scd_enable_triggers('no_history');
SELECT scd_alter('no_history', type2 => '{v}');
SELECT scd_alter('no_history', guard => 'trigger');

-- Unregistering leaves the table, its rows and its constraints.
INSERT INTO d (k, valid_from) VALUES (1, '2020-01-01');
SELECT scd_enable_triggers('d');
SELECT scd_unregister('d');
SELECT relname FROM pg_class WHERE relnamespace = 'altering'::regnamespace AND relname LIKE 'd\_%' ORDER BY relname;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'd'::regclass;
SELECT k, valid_from, scd_key FROM d;
SELECT scd_unregister('d');
SELECT scd_unregister(NULL);
SELECT scd_register('d', '{k}');
TABLE horizon;

SET client_min_messages = warning;
DROP SCHEMA altering CASCADE;
