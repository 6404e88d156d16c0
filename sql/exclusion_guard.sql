-- The guard that is an exclusion constraint, and its operator class.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET timezone = 'UTC';
SET datestyle = 'ISO';
CREATE SCHEMA excluding;
SET search_path = excluding, public;
CREATE EXTENSION citext SCHEMA excluding;

SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'span_ops';
CREATE TABLE d (k text, "Part, (2)" int);
SELECT scd_register('d', '{k,"Part, (2)"}', is_current => NULL, surrogate => 'none');
INSERT INTO d VALUES ('a', 1, '2020-01-01', '2021-01-01'), ('a', 1, '2021-01-01', NULL), ('a', 2, '2020-06-01', NULL);
INSERT INTO d VALUES ('a', 1, '2020-12-31 23:59:59.999999', '2021-01-01');

-- The key's own equality decides, whatever the hash or the bytes say.
CREATE FUNCTION clash(type text, a text, b text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE keyed (k %s, since date, until date, EXCLUDE USING gist (
                        scd_internal.span(since, until, false, k) WITH OPERATOR(scd_internal.&&)))', type);
    EXECUTE format($sql$INSERT INTO keyed VALUES (%L, '2020-01-01', NULL), (%L, '2021-01-01', NULL)$sql$, a, b);
    DROP TABLE keyed;
    RETURN false;
EXCEPTION WHEN exclusion_violation THEN
    RETURN true;
END $$;
CREATE TYPE colour AS ENUM ('red', 'blue');
CREATE DOMAIN code AS varchar(3);
SELECT type, clash(type, a, equal), clash(type, a, other) FROM (VALUES
    ('smallint', '-1', '-1', '1'), ('bigint', '5000000000', '5000000000', '705032704'), ('numeric', '1.0', '1.00', '1.01'),
    ('float8', '0', '-0', 'NaN'), ('citext', 'a', 'A', 'b'), ('bpchar', 'a', 'a  ', 'A'), ('code', 'a', 'a', 'a '),
    ('interval', '1 day', '24:00', '2 days'), ('colour', 'red', 'red', 'blue'), ('money', '1', '1', '2'), ('varbit', '10', '10', '100'),
    ('citext[]', '{a,NULL}', '{A,NULL}', '{a}'), ('jsonb', '{"a": 1.0}', '{"a": 1}', '{}'), ('int4range', '[1,2]', '[1,3)', '[1,2)'),
    ('text', (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n),
             (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n), 'long')) keys(type, a, equal, other);
SELECT clash('text', min(k), max(k)) FROM generate_series(1, 200000) n, concat('k', n) k GROUP BY hashtext(k) HAVING count(*) > 1 LIMIT 1;

-- Periods are exact, also where a double cannot tell their ends apart.
SELECT scd_internal.span(a, b, inclusive, 1) OPERATOR(scd_internal.&&) scd_internal.span(c, NULL::timestamp, inclusive, 1)
FROM (VALUES (timestamp '2020-01-01', timestamp '9999-12-31', timestamp '9999-12-31', false), ('2020-01-01', '9999-12-31', '9999-12-31', true),
             ('-infinity', '9999-12-31 00:00:00.000001', '9999-12-31', false), ('2020-01-01', 'infinity', 'infinity', false),
             ('2020-01-01', NULL, 'infinity', false), ('2021-01-01', '2020-01-01', '2019-01-01', false)) periods(a, b, c, inclusive);

-- After a sorted build and many splits, just the rows that overlap none are taken.
CREATE TABLE many (k bigint, since date, until date);
INSERT INTO many SELECT k, date '2020-01-01' + 10 * n, date '2020-01-01' + 10 * n + 5
FROM generate_series(-50, 50) k, generate_series(0, CASE k WHEN 7 THEN 2000 ELSE 30 END) n;
CREATE TABLE tried AS SELECT n, CASE WHEN n % 3 = 0 THEN 7 ELSE hashint4(n) % 60 END::bigint AS k,
                             date '2020-01-01' + (hashint4(-n) & 1023) AS since FROM generate_series(1, 9000) n;
CREATE TABLE wanted AS TABLE many UNION SELECT k, since, since + 1 FROM tried
WHERE (k, since) NOT IN (SELECT k, since + generate_series(0, 4) FROM many);
ALTER TABLE many ADD EXCLUDE USING gist (scd_internal.span(since, until, false, k) WITH OPERATOR(scd_internal.&&));
INSERT INTO many SELECT k, since, since + 1 FROM tried ORDER BY n ON CONFLICT DO NOTHING;
SELECT count(*), (SELECT count(*) FROM (TABLE many EXCEPT ALL TABLE wanted) extra), count(*) = (SELECT count(*) FROM wanted) FROM many;
DROP TABLE many;

-- Refused: what could not be hashed for good, and any other period
CREATE TYPE pair AS (a int, b int);
SELECT clash('pair[]', '{}', '{}');
SELECT scd_internal.span(1, 2, false, 1);
SELECT 'x'::scd_internal.span;

-- A table that leaves scd keeps an equivalent, where btree_gist has one.
CREATE TABLE days (k int, valid_from date, valid_to date);
CREATE TABLE names (k citext);
SELECT scd_register('days', '{k}', inclusive_end => true), scd_register('names', '{k}');
SELECT scd_unregister('d', purge => true), scd_unregister('days'), scd_unregister('names', purge => true);
CREATE VIEW guards AS SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
WHERE contype = 'x' AND connamespace = 'excluding'::regnamespace ORDER BY 1;
TABLE guards;
BEGIN;
DROP TABLE names;
SET LOCAL client_min_messages = warning;
DROP EXTENSION scd CASCADE;
TABLE guards;
ROLLBACK;

-- That one is a guard as well, but not for every type.
SELECT scd_register('d', '{k,"Part, (2)"}', is_current => NULL, surrogate => 'none');
SELECT count(*) FROM guards WHERE conname LIKE 'd\_%';
SET search_path = public;
ALTER TABLE excluding.d ALTER k TYPE excluding.citext;
SET search_path = excluding, public;
SELECT scd_alter('d', guard => 'trigger'), scd_alter('d', guard => 'exclusion');
ALTER TABLE d ALTER k TYPE citext;
INSERT INTO d VALUES ('A', 2, '2022-01-01', NULL);

SET client_min_messages = warning;
DROP SCHEMA excluding CASCADE;
