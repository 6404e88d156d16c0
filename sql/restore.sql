-- Restores, and what they do to facts, indexes and triggers.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA restoring;
SET search_path = restoring, public;

CREATE TABLE d (k int, v text, email text);
SELECT scd_register('d', '{k}', type2 => '{v}');
CREATE UNIQUE INDEX ON d (lower(email)) WHERE is_current;
CREATE VIEW history AS SELECT scd_key, k, v, email, extract(day FROM valid_from), extract(day FROM valid_to) AS till FROM d ORDER BY 2, 5;
INSERT INTO d (k, v, email, valid_from, valid_to, is_current)
VALUES (1, 'a', 'x', '2024-01-01', '2024-01-05', false), (1, 'b', 'x', '2024-01-05', NULL, true), (2, 'a', 'y', '2024-01-01', NULL, true);
CREATE TABLE f (customer bigint CONSTRAINT customer REFERENCES d ON DELETE CASCADE);
INSERT INTO f VALUES (1), (2), (3);

-- Swapped unique values and swapped periods come back, and the facts stay.
UPDATE d SET email = NULL WHERE k = 1;
UPDATE d SET email = 'x' WHERE k = 2;
UPDATE d SET email = 'y' WHERE k = 1;
UPDATE d SET valid_from = '2023-12-20', valid_to = '2023-12-25', is_current = false WHERE scd_key = 2;
UPDATE d SET valid_from = '2024-01-05', valid_to = NULL, is_current = true WHERE scd_key = 1;
CALL scd_restore('d', 1);
TABLE history;
SELECT count(*) FROM f;
SELECT operation, details->'arguments' FROM scd_log('d') WHERE revision = 7;

-- A restore never cascades. With a deferred foreign key, the facts can be mended before commit.
INSERT INTO d (k, v, valid_from, is_current) VALUES (3, 'a', '2024-01-01', true);
INSERT INTO f VALUES (4);
CALL scd_restore('d', 7);
ALTER TABLE f DROP CONSTRAINT customer, ADD FOREIGN KEY (customer) REFERENCES d INITIALLY DEFERRED;
BEGIN;
CALL scd_restore('d', 7);
UPDATE f SET customer = NULL WHERE customer = 4;
COMMIT;
DROP TABLE f;

-- Triggers may watch a restore, but can neither alter its rows nor write in between.
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% % of key %', TG_WHEN, TG_OP, OLD.k;
    NEW.v := 'altered';
    RETURN NEW;
END $$;
UPDATE d SET v = 'oops' WHERE k = 2;
CREATE TRIGGER before BEFORE UPDATE ON d FOR EACH ROW EXECUTE FUNCTION watch();
CREATE TRIGGER after AFTER UPDATE ON d FOR EACH ROW EXECUTE FUNCTION watch();
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE TG_ARGV[0]; RETURN NULL; END $$;
CREATE TRIGGER meddle BEFORE UPDATE ON d EXECUTE FUNCTION meddle('DELETE FROM d');
CALL scd_restore('d', 7);
CREATE OR REPLACE TRIGGER meddle BEFORE UPDATE ON d EXECUTE FUNCTION meddle('CALL scd_restore(''d'', 1)');
CALL scd_restore('d', 7);
UPDATE d SET v = 'z';
DROP TRIGGER meddle ON d;
CALL scd_restore('d', 7);
SELECT v FROM d WHERE k = 2;

-- New rows do not take the identity keys of restored ones.
TRUNCATE d RESTART IDENTITY;
CALL scd_restore('d', 7);
INSERT INTO d (k, v, valid_from, is_current) VALUES (3, 'a', '2024-01-01', true) RETURNING scd_key;

-- Transparent DML does not turn a restore into new versions.
SELECT scd_enable_triggers('d');
DROP TRIGGER before ON d;
DROP TRIGGER after ON d;
UPDATE d SET v = 'z';
CALL scd_restore('d', 7);
TABLE history;

-- One key can be put back by loading its past row, and a load's triggers can read the audit.
UPDATE d SET v = 'z';
CREATE FUNCTION look_back() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'rows at revision 7: %', (SELECT count(*) FROM scd_at_revision(NULL::d, 7));
    RETURN NULL;
END $$;
CREATE TRIGGER look_back AFTER INSERT ON d EXECUTE FUNCTION look_back();
CALL scd_merge('d', query => 'SELECT k, v, email FROM scd_at_revision(NULL::d, 7) WHERE k = 2');
SELECT k, v FROM d WHERE is_current ORDER BY k;

CALL scd_restore('d', NULL);
CALL scd_restore('d', 1000);
BEGIN ISOLATION LEVEL REPEATABLE READ;
CALL scd_restore('d', 7);
ROLLBACK;
BEGIN READ ONLY;
CALL scd_restore('d', 7);
ROLLBACK;

-- A row keeps what it got when a column was added, whatever the default is by now.
CREATE TABLE grown (k int, v text);
SELECT scd_register('grown', '{k}');
INSERT INTO grown (k, v) VALUES (1, 'a'), (2, 'a'), (3, 'a');
UPDATE grown SET v = 'b' WHERE k = 1;
DELETE FROM grown WHERE k = 3;
ALTER TABLE grown ADD c text DEFAULT 'then';
UPDATE grown SET v = 'c' WHERE k = 1;
ALTER TABLE grown ALTER c SET DEFAULT 'now', ADD token uuid DEFAULT gen_random_uuid(), ADD loud text GENERATED ALWAYS AS (upper(v)) STORED;
CREATE TABLE tokens AS SELECT k, token FROM grown;
UPDATE grown SET c = 'edited';
SELECT k, v, c, loud, g.token = t.token FROM scd_at_revision(NULL::grown, 1) g LEFT JOIN tokens t USING (k) ORDER BY k;
CALL scd_restore('grown', 1);
SELECT k, v, c, loud, g.token = t.token FROM grown g LEFT JOIN tokens t USING (k) ORDER BY k;

SET client_min_messages = warning;
DROP SCHEMA restoring CASCADE;
