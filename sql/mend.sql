-- scd_inspect lists what is wrong with a history, and repair => true mends it.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA mending;
SET search_path = mending, public;

CREATE TABLE days (id serial PRIMARY KEY, k text, v text, since date, until date, active char(1));
INSERT INTO days (k, v, since, until, active) VALUES
    ('sound', 'a', '2024-01-01', '2024-01-01', 'N'), ('sound', 'b', '2024-01-02', '9999-12-31', 'Y'),
    (NULL, 'a', '2024-01-01', '9999-12-31', 'Y'),
    ('backward', 'a', '2024-01-05', '2024-01-04', 'N'),
    ('twins', 'a', '2024-01-01', '9999-12-31', 'Y'), ('twins', 'b', '2024-01-01', '9999-12-31', 'Y'),
    ('overlap', 'a', '2024-01-01', '2024-01-20', 'N'), ('overlap', 'b', '2024-01-10', '9999-12-31', 'Y'),
    ('returned', 'a', '2024-01-01', '2024-01-09', 'N'), ('returned', 'b', '2024-01-10', '2024-01-19', 'N'),
    ('returned', 'c', '2024-01-01', '9999-12-31', 'Y'),
    ('flag', 'a', '2024-01-01', '9999-12-31', 'X'),
    ('null end', 'a', NULL, NULL, 'Y');
SELECT severity, problem, business_key, detail
FROM scd_inspect('days', '{k}', 'since', 'until', 'active', '9999-12-31', inclusive_end => true, flag_values => '{Y,N}');
SELECT count(*) FROM scd_inspect('days', '{k}');

SELECT scd_register('days', '{k}', valid_from => 'since', valid_to => 'until', is_current => 'active', open_end => '9999-12-31',
                    inclusive_end => true, flag_values => '{Y,N}', surrogate_key => 'id', repair => true);
SELECT * FROM days ORDER BY id;
SELECT * FROM scd_rejects('days');
SELECT count(*) FROM scd_check('days');

-- An erasure reaches the rows that were kept.
CALL scd_forget('days', '{"k": "twins"}');
SELECT count(*) FROM scd_rejects('days') WHERE data->>'k' = 'twins';

-- A registered dimension is not repaired.
BEGIN;
ALTER TABLE days DISABLE TRIGGER ALL;
UPDATE days SET active = 'N' WHERE k = 'flag';
SELECT scd_register('days', '{k}', valid_from => 'since', valid_to => 'until', is_current => 'active', open_end => '9999-12-31',
                    inclusive_end => true, flag_values => '{Y,N}', surrogate_key => 'id', repair => true);
ROLLBACK;

-- Times are cut to the grain, so the last version of a day stays. Partitions, and keys that follow the start.
CREATE TABLE hours (k int, v text, valid_from timestamptz, valid_to timestamptz, scd_key bytea) PARTITION BY HASH (k);
CREATE TABLE hours_0 PARTITION OF hours FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE hours_1 PARTITION OF hours FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO hours SELECT k, v, a, b, scd_surrogate(k, a) FROM generate_series(1, 3) k, (VALUES
    ('a', timestamptz '2024-01-01 10:00', timestamptz '2024-01-02 09:00'), ('b', '2024-01-02 09:00', '2024-01-02 12:00'),
    ('c', '2024-01-02 12:00', NULL)) version(v, a, b);
SELECT scd_register('hours', '{k}', grain => 'day', time_zone => 'Asia/Tokyo', surrogate => 'deterministic', guard => 'trigger', repair => true);
SELECT v, valid_from, valid_to, is_current, count(*) FROM hours GROUP BY 1, 2, 3, 4 ORDER BY 2;
SELECT reason, data - 'scd_key' FROM scd_rejects('hours') WHERE data->>'k' = '1';

-- Without history, the row that was stored last stays.
CREATE TABLE flat AS VALUES (1, 'a'), (1, 'b'), (2, 'c');
SELECT scd_register('flat', '{column1}', scd_type => 1, repair => true);
SELECT * FROM flat ORDER BY 1;

-- No fact is lost with a row.
CREATE TABLE referred (id serial PRIMARY KEY, k int);
INSERT INTO referred (k) VALUES (1), (1);
CREATE TABLE facts (id int REFERENCES referred ON DELETE CASCADE);
INSERT INTO facts VALUES (1);
SELECT scd_register('referred', '{k}', surrogate_key => 'id', repair => true);
SELECT count(*) FROM facts;

-- Inclusive ends that are not registered as such only look like gaps.
CREATE TABLE gaps (k int, valid_from date, valid_to date);
INSERT INTO gaps VALUES (1, '2024-01-01', '2024-01-31'), (1, '2024-02-01', NULL);
SELECT scd_register('gaps', '{k}');
SELECT scd_register('gaps', '{k}', inclusive_end => false);
SELECT problem FROM scd_check('gaps');

-- Of rows that the repair brings to the same period, the one that started later stays, wherever it is stored.
CREATE TABLE stale (k int, v text, valid_from timestamptz, valid_to timestamptz);
INSERT INTO stale VALUES (1, 'february', '2024-02-01', NULL), (1, 'january', '2024-01-01', '2024-02-01'), (1, 'never closed', '2024-01-01', NULL),
    (2, 'evening', '2024-01-01 18:00', NULL), (2, 'morning', '2024-01-01 08:00', NULL);
SELECT scd_register('stale', '{k}', grain => 'day', repair => true);
SELECT k, v, valid_from::date, valid_to::date FROM stale ORDER BY k, valid_from;
SELECT data ->> 'v', reason FROM scd_rejects('stale') ORDER BY 1;

SET client_min_messages = warning;
DROP SCHEMA mending CASCADE;
