-- Partitions get the triggers of their dimension, and the rows that they bring or take are a revision.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA partitioning;
SET search_path = partitioning, public;

CREATE TABLE d (k int, v text) PARTITION BY RANGE (k);
CREATE TABLE low PARTITION OF d FOR VALUES FROM (0) TO (10);
INSERT INTO d VALUES (1, 'a'), (2, 'b');
SELECT scd_register('d', '{k}', guard => 'trigger');
SELECT k, scd_key FROM d ORDER BY k;
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'd'::regclass AND contype = 'p';
INSERT INTO low (k) VALUES (3) RETURNING scd_key;
SELECT scd_enable_triggers('d');

CREATE VIEW triggers AS
SELECT relname, count(*) FILTER (WHERE tgenabled = 'A') FROM pg_class LEFT JOIN pg_trigger ON tgrelid = pg_class.oid
WHERE relnamespace = 'partitioning'::regnamespace AND relkind IN ('r', 'p') AND relname !~ '_scd_' GROUP BY 1 ORDER BY 1;
CREATE VIEW horizon AS
SELECT partitions, audit_from, (SELECT concat_ws(' ', operation, inserted, deleted) FROM d_scd_log ORDER BY revision DESC LIMIT 1)
FROM scd_dimensions WHERE dimension::text = 'd';

-- New, empty partitions at any level
CREATE TABLE middle PARTITION OF d FOR VALUES FROM (10) TO (20) PARTITION BY HASH (k);
CREATE TABLE middle_0 PARTITION OF middle FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE middle_1 PARTITION OF middle FOR VALUES WITH (MODULUS 2, REMAINDER 1);
TABLE triggers;
TABLE horizon;

-- Attached rows must keep the rules.
CREATE TABLE high (LIKE d INCLUDING CONSTRAINTS);
INSERT INTO high VALUES (20, 'a', '2020-01-01', NULL, true, 100), (20, 'b', '2019-01-01', '2021-01-01', false, 101);
ALTER TABLE d ATTACH PARTITION high FOR VALUES FROM (20) TO (30);
DELETE FROM high WHERE v = 'b';
ALTER TABLE d ATTACH PARTITION high FOR VALUES FROM (20) TO (30);
TABLE horizon;
SELECT count(*) FROM scd_check('d');

ALTER TABLE d DETACH PARTITION middle;
TABLE horizon;
ALTER TABLE d DETACH PARTITION high CONCURRENTLY;
TABLE triggers;
ALTER TABLE d ATTACH PARTITION middle FOR VALUES FROM (10) TO (20);
DROP TABLE middle_1;
TABLE horizon;

ALTER TABLE middle_0 DISABLE TRIGGER ALL;
TABLE horizon;
SELECT count(*) FROM scd_check('d') WHERE problem = 'trigger_disabled';
ALTER TABLE middle_0 ENABLE TRIGGER ALL;
TABLE horizon;
TABLE triggers;

ALTER TABLE d ALTER v TYPE varchar(3);
TABLE horizon;

DROP VIEW horizon;
SELECT scd_unregister('d');
TABLE triggers;

-- The default guard depends on the server's version.
SET client_min_messages = warning;
SELECT scd_register('d', '{k}');
SELECT (guard = 'exclusion') = (current_setting('server_version_num')::int >= 180006) FROM scd_dimensions WHERE dimension = 'd'::regclass;
SELECT count(*) FROM scd_check('d');
DROP TABLE d;
SELECT relname FROM pg_class WHERE relnamespace = 'partitioning'::regnamespace AND relkind = 'r';

SET client_min_messages = warning;
DROP SCHEMA partitioning CASCADE;
