-- The log, the change feed and time travel, and how far back they reach.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA auditing;
SET search_path = auditing, public;

CREATE TABLE d (k int, v text, doc json);
INSERT INTO d VALUES (1, 'a', '{"x": 1}'), (2, 'b', '"\u0000"');
SELECT scd_register('d', '{k}', scd_type => 1);
SET scd.comment = 'ticket 12';
UPDATE d SET v = E'tab\t' WHERE k = 1;
RESET scd.comment;
BEGIN; DELETE FROM d; ROLLBACK;
INSERT INTO d VALUES (3, 'c');
DELETE FROM d WHERE k = 2;
SELECT revision, username = current_user, operation, inserted, closed, updated, deleted, details->>'comment' FROM scd_log('d');
SELECT revision, change_type, data FROM scd_changes('d', 0);
SELECT revision, change_type FROM scd_changes('d', 2, 3);
SELECT count(*) FROM scd_changes('d', 5);
SELECT count(*) FROM scd_changes('d', 4, 3);
SELECT bool_and(scd_revision('d', changed_at) = revision), scd_revision('d') FROM scd_log('d');

-- The stored format, which later releases must go on reading.
SELECT revision, chunk, relation, columns, to_json(lines) FROM d_scd_changes ORDER BY 1, 2;

-- A number that was rolled back stands for the revision before it.
SELECT revision, array_agg(k ORDER BY k) FROM generate_series(0, 4) revision, scd_at_revision(NULL::d, revision) GROUP BY 1 ORDER BY 1;
SELECT k, v FROM scd_internal.changed_keys(NULL::d, 1) ORDER BY k;

-- Bad arguments.
SELECT * FROM scd_at_revision(NULL::d, 5);
SELECT * FROM scd_at_revision(NULL::d, -1);
SELECT * FROM scd_at_revision(NULL::d, NULL);
SELECT * FROM scd_at_revision(1, 1);
SELECT * FROM scd_changes('d', NULL);
SELECT * FROM scd_log(NULL);
SELECT * FROM scd_log('pg_class');
SELECT scd_revision('d', '2000-01-01');

-- A statement that reads the past of the table that it changes does not meet its own writes.
CREATE FUNCTION past_values() RETURNS text LANGUAGE sql AS $$ SELECT string_agg(v, ',' ORDER BY k) FROM scd_at_revision(NULL::d, 4) $$;
UPDATE d SET v = past_values();
SELECT k, to_json(v) FROM d ORDER BY k;

-- Past rows have today's columns. The feed shows those that a revision had.
ALTER TABLE d RENAME v TO name;
ALTER TABLE d DROP doc;
ALTER TABLE d ADD doc text DEFAULT 'new', ADD kept int NOT NULL DEFAULT 3;
ALTER TABLE d ALTER kept DROP DEFAULT;
SELECT * FROM scd_at_revision(NULL::d, 0) ORDER BY k;
SELECT data FROM scd_changes('d', 4, 4);
ALTER TABLE d ADD shout text GENERATED ALWAYS AS (upper(name || doc)) STORED, ADD n serial;
SELECT k, shout, n FROM scd_at_revision(NULL::d, 0) ORDER BY k;
-- That rewrote the table, so the dropped default is no longer known.
CALL scd_restore('d', 0);
ALTER TABLE d ALTER kept DROP NOT NULL;
CALL scd_restore('d', 0);
SELECT k, shout, n IS NOT NULL FROM d ORDER BY k;

-- What cannot be rebuilt is refused.
SELECT scd_alter('d', audit => false);
SELECT count(*) FROM scd_at_revision(NULL::d, 7);
SELECT scd_alter('d', audit => true);
CALL scd_restore('d', 7);

-- So is a trail with a hole, or with lines that scd did not write.
CREATE TABLE e (k int, v text);
SELECT scd_register('e', '{k}', scd_type => 1);
INSERT INTO e VALUES (1, 'a');
DELETE FROM e;
DELETE FROM e_scd_changes WHERE revision = 2;
SELECT * FROM scd_at_revision(NULL::e, 0);
CALL scd_restore('e', 0);
DELETE FROM e_scd_log WHERE revision = 2;
CREATE FUNCTION read_lines(stored text, width int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    UPDATE e_scd_changes SET lines = stored, columns = width;
    UPDATE e_scd_log SET inserted = regexp_count(stored, '^D', 1, 'n');
    RETURN (SELECT string_agg(e::text, '') FROM scd_at_revision(NULL::e, 0) e);
EXCEPTION WHEN data_exception THEN
    RETURN SQLERRM;
END $$;
SELECT read_lines(lines, width)
FROM (VALUES (E'D\t1\t\\N\n', 2), (E'D\t1\ta', 2), (E'D\t1\n', 2), (E'D\t1\ta\tb\n', 2), (E'D\t1\ta\tb\n', 3), (E'D\t1\ta\\\n', 2),
             (E'B\t1\ta\n', 2), (E'A\t1\n', 2), (E'\n', 2), (E'D\tx\ta\n', 2), (E'D\t1\ta\nD\t1\tb\n', 2)) stored(lines, width);

SET client_min_messages = warning;
DROP SCHEMA auditing CASCADE;
