-- Marks and audit wait for the next registration, whatever happens to the table meanwhile.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET client_min_messages = warning;
CREATE SCHEMA leaving;
SET search_path = leaving, public;
CREATE VIEW tables AS
SELECT string_agg(relname, ' ' ORDER BY relname), (SELECT count(*) FROM scd_internal.unregistered WHERE dimension::text !~ '[.]')
FROM pg_class WHERE relnamespace = 'leaving'::regnamespace AND relkind = 'r';
CREATE PROCEDURE start() LANGUAGE plpgsql AS $$ BEGIN
    CREATE TABLE d (k int, v text, w text);
    PERFORM scd_register('d', '{k}');
    PERFORM scd_apply('d', effective => 't', query => $q$
        SELECT k, 'north' v, 'w' || k w, t FROM generate_series(1, 2) k, unnest('{2024-01-01,2024-01-05}'::date[]) t$q$);
END $$;
CREATE FUNCTION feed(d regclass) RETURNS TABLE (revision bigint, change text, data jsonb) LANGUAGE sql AS $$
    SELECT revision, change_type, data - '{scd_key,valid_from,valid_to,is_current}'::text[] FROM scd_changes(d, 0)
$$;

-- Writes, renames, a converted key, and a column that is dropped and added again
CALL start();
SELECT scd_unregister('d');
SELECT scd_unregister('d');
SELECT count(*) FROM scd_dimensions WHERE dimension = 'd'::regclass;
UPDATE d SET v = 'east' WHERE k = 2;
ALTER TABLE d RENAME k TO id;
ALTER TABLE d ALTER id TYPE text USING 'c' || id;
ALTER TABLE d DROP w, ADD w text;
ALTER TABLE d RENAME TO e;
TABLE tables;
SELECT scd_register('e', '{id}', type1 => '{w}', guard => 'trigger');
CALL scd_merge('e', query => $$SELECT 'c1' id, 'south' v, NULL w, date '2024-01-03' t$$, effective => 't');
SELECT v, valid_from::date FROM e WHERE id = 'c1' ORDER BY valid_from;
SELECT revision, operation, details #>> '{arguments,cause}' FROM scd_log('e');
SELECT * FROM feed('e') WHERE revision < 4;
CALL scd_restore('e', 1);
SELECT id, v, ARRAY(SELECT key_1 FROM e_scd_marks ORDER BY 1) FROM e ORDER BY id;
SELECT count(*) FROM scd_check('e');

-- They go with the table, or when purged.
SELECT scd_unregister('e');
DROP TABLE e;
TABLE tables;
CALL start();
SELECT scd_unregister('d', purge => true);
TABLE tables;
SELECT scd_register('d', '{k}'), scd_unregister('d'), scd_unregister('d', purge => true);
TABLE tables;
DROP TABLE d;

-- A new table of the same name inherits nothing.
CALL start();
SELECT scd_unregister('d');
ALTER TABLE d RENAME TO old;
CREATE TABLE d (k int, v text, w text);
SELECT scd_register('d', '{k}');
SELECT count(*) FROM d_scd_marks;
DROP TABLE d, old;

-- Marks do not outlive all their rows.
CALL start();
SELECT scd_unregister('d');
TRUNCATE d;
SELECT scd_register('d', '{k}');
SELECT count(*) FROM d_scd_marks;
CALL scd_restore('d', 1);
SELECT count(*), (SELECT count(*) FROM d_scd_marks) FROM d;
DROP TABLE d;

-- Another key, and then no history: every revision still reads and restores.
CALL start();
UPDATE d SET v = 'west' WHERE k = 1;
SELECT scd_unregister('d');
SELECT scd_register('d', '{w}');
UPDATE d SET v = 'east' WHERE k = 2;
SELECT scd_unregister('d');
SELECT scd_register('d', '{w}', scd_type => 1);
SELECT * FROM feed('d');
SELECT k, v FROM scd_at_revision(NULL::d, 2) ORDER BY k;
CALL scd_restore('d', 1);
SELECT k, v FROM d ORDER BY k;
SELECT count(*) FROM scd_check('d');
DROP TABLE d;

-- Without audit the marks stay all the same, and a side table that went is made anew.
CALL start();
SELECT scd_unregister('d');
DROP TABLE d_scd_log;
SELECT scd_register('d', '{k}', audit => false);
SELECT count(*) FROM d_scd_marks;
DROP TABLE d;

-- Ending the tracking ends no audit.
CREATE TABLE live (k int PRIMARY KEY, v text);
SELECT scd_track('live', 'd');
INSERT INTO live VALUES (1, 'a');
SELECT scd_untrack('live'), scd_unregister('d'), scd_register('d', '{k}'), scd_track('live', 'd');
SELECT * FROM feed('d');

DROP SCHEMA leaving CASCADE;
