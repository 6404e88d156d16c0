-- scd_register gives a table its columns, constraints, indexes, triggers and side tables.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA registering;
SET search_path = registering, public;

CREATE FUNCTION definitions(relation regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT * FROM (
        SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = relation AND contype <> 'n'
        UNION ALL
        SELECT pg_get_indexdef(indexrelid) FROM pg_index
        WHERE indrelid = relation AND indexrelid NOT IN (SELECT conindid FROM pg_constraint)
        UNION ALL
        SELECT format('trigger %s (%s)', tgname, tgenabled) FROM pg_trigger WHERE tgrelid = relation
    ) object(definition) ORDER BY definition COLLATE "C"
$$;
CREATE FUNCTION columns_of(relation regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod), CASE WHEN attnotnull THEN 'NOT NULL' END,
                     'DEFAULT ' || pg_get_expr(adbin, adrelid), CASE WHEN attidentity <> '' THEN 'IDENTITY' END)
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = relation AND attnum > 0 ORDER BY attnum
$$;

-- The defaults
CREATE TABLE customer (id int, name text, region text);
SELECT scd_register('customer', '{id}');
SELECT columns_of('customer');
SELECT definitions('customer');
SELECT columns_of('customer_scd_marks');
SELECT revision, operation, username = current_user, details ?| '{arguments,business_key}' FROM customer_scd_log WHERE revision >= 0;
SELECT guard, surrogate, triggers, audit_from, audit_columns FROM scd_dimensions WHERE dimension = 'customer'::regclass;

-- The guard's index is slow to search by key, so the planner must not take it, even as the only one.
BEGIN;
DROP INDEX customer_scd_lookup;
SET LOCAL enable_seqscan = off;
SET LOCAL jit = off;
DO $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) SELECT * FROM customer WHERE id = 1 AND valid_from < valid_to' INTO plan;
    RAISE NOTICE '%', plan #>> '{0,Plan,Node Type}';
END $$;
ROLLBACK;

-- Which list a column joins. Lists are in column order, and never hold generated columns.
CREATE TABLE neither (a int, k int, b int, c int, twice int GENERATED ALWAYS AS (a * 2) STORED);
CREATE TABLE only_1 (LIKE neither INCLUDING GENERATED);
CREATE TABLE only_2 (LIKE neither INCLUDING GENERATED);
CREATE TABLE two_lists (LIKE neither INCLUDING GENERATED);
CREATE TABLE no_history (LIKE neither INCLUDING GENERATED);
SELECT scd_register('neither', '{k}'), scd_register('only_1', '{k}', type1 => '{c,A}'),
       scd_register('only_2', '{K}', type2 => '{b}'), scd_register('two_lists', '{k}', '{c}', '{a}'),
       scd_register('no_history', '{k}', scd_type => 1);
SELECT dimension, business_key, type1, type2, added_columns FROM scd_dimensions
WHERE dimension::text IN ('neither', 'only_1', 'only_2', 'two_lists', 'no_history') ORDER BY dimension;
SELECT definitions('no_history');

-- Every option, and awkward names
CREATE TABLE "a ""dim""; %s" ("Part %I" varchar(5) COLLATE "C", "it's" bigint, v text);
SELECT scd_register('"a ""dim""; %s"', ARRAY['it''s', 'part %i'], type1_scope => 'ALL', valid_from => 'From', valid_to => 'to',
                    is_current => NULL, open_end => '9999-12-31', surrogate => 'deterministic', surrogate_key => 'select',
                    audit => false, time_zone => 'europe/paris');
SELECT scd_enable_triggers('"a ""dim""; %s"');
SELECT columns_of('"a ""dim""; %s"');
SELECT definitions('"a ""dim""; %s"');
SELECT type1_scope, time_zone, audit_from IS NULL FROM scd_dimensions WHERE surrogate_key = 'select';
SELECT count(*) FROM scd_check('"a ""dim""; %s"');

-- Side tables sort after their dimension, whatever its name, and take no other table's place.
CREATE TABLE taken (k int);
CREATE TABLE taken_scd_log (mine text);
CREATE TABLE a_name_so_long_that_no_suffix_fits_within_sixty_three_bytes_one (k int);
CREATE TABLE a_name_so_long_that_no_suffix_fits_within_sixty_three_bytes_two (k int);
CREATE TABLE "измерение_с_очень_длинным_именем" (k int);
SELECT count(scd_register(oid, '{k}')) FROM (
    SELECT oid FROM pg_class WHERE relkind = 'r' AND relname ~ '^(taken$|a_name_so|измер)' ORDER BY oid) tables;
SELECT log.relname, log.relname > d.relname
FROM scd_dimensions JOIN pg_class d ON d.oid = dimension JOIN pg_class log ON log.oid = log_table
WHERE d.relname ~ '^(taken$|a_name_so|измер)' ORDER BY d.oid;

-- The exclusion guard is chosen wherever it can use the key's own equality.
CREATE EXTENSION citext SCHEMA registering;
CREATE TYPE colour AS ENUM ('red');
CREATE DOMAIN code AS varchar(3) NOT NULL;
CREATE TABLE by_many (a colour, b code, c uuid, d numeric, e int4range, f date);
CREATE TABLE by_money (k money);
CREATE TABLE by_citext (k citext);
CREATE TABLE by_array (k int[]);
CREATE TYPE pair AS (a int, b int);
CREATE TABLE by_row (k pair);
SELECT scd_register('by_many', '{a,b,c,d,e,f}'), scd_register('by_money', '{k}');
SELECT scd_register('by_row', '{k}', guard => 'exclusion');
SELECT scd_register('by_citext', '{k}'), scd_register('by_array', '{k}'), scd_register('by_row', '{k}');
SELECT dimension, guard, (SELECT count(*) FROM scd_check(dimension)) FROM scd_dimensions WHERE dimension::text LIKE 'by\_%' ORDER BY 1;

-- Repeating is harmless, and a different registration points to scd_alter.
CREATE TABLE before AS SELECT d::text FROM scd_dimensions d WHERE dimension = 'customer'::regclass;
SELECT scd_register('customer', '{ID}');
SELECT stored::text = before.d FROM scd_dimensions stored, before WHERE dimension = 'customer'::regclass;
SELECT count(*) FROM definitions('customer');
SELECT scd_register('customer', '{id}', type2 => '{name}', audit => false);

SET quote_all_identifiers = on;
SELECT scd_register('customer', '{id}'), scd_enable_triggers('customer'), (SELECT count(*) FROM scd_check('customer'));
SELECT scd_disable_triggers('customer');
RESET quote_all_identifiers;
SELECT count(*) FROM definitions('customer');

-- Repeating repairs.
ALTER TABLE customer DROP CONSTRAINT customer_scd_guard, DROP CONSTRAINT customer_scd_period, DROP CONSTRAINT customer_pkey;
DROP INDEX customer_scd_lookup;
DROP TRIGGER "~scd_end" ON customer;
ALTER TRIGGER "0_scd_row" ON customer RENAME TO renamed;
DROP TABLE customer_scd_marks;
SELECT severity, problem, detail FROM scd_check('customer') ORDER BY 2, 3;
SELECT scd_register('customer', '{id}');
SELECT definitions('customer');
SELECT marks_table, audit_from, audit_from_reason FROM scd_dimensions WHERE dimension = 'customer'::regclass;
SELECT count(*) FROM scd_check('customer');
ALTER TABLE customer_scd_state ADD extra int;
SELECT scd_register('customer', '{id}');

SET client_min_messages = warning;
DROP SCHEMA registering CASCADE;
