-- How a load treats each kind of column.
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/loading.psql

-- Unmanaged columns start with their default and are carried over. Generated ones follow.
CREATE TABLE u (k int, dropped int, v text, w text, note text DEFAULT 'new', n serial,
                loud text GENERATED ALWAYS AS (upper(v || w)) STORED);
ALTER TABLE u DROP dropped;
SELECT scd_register('u', '{k}', type2 => '{v}', type1 => '{w}');
CREATE TABLE s AS SELECT k, v, w, t, 'ignored' AS note, 'ignored' AS loud FROM parse('a/x@3 b/x@5');
SELECT apply($$'u', 's', effective => 't'$$);
UPDATE u SET note = 'edited' WHERE is_current;
SELECT apply($$'u', effective => 't', query => 'SELECT k, v, w, t FROM parse(''z/x@1 b/y@6 gone@7 c/y@9'')', delete_when => 'v = ''gone'''$$);
SELECT day(valid_from), v, w, note, n, loud FROM u ORDER BY valid_from;

-- A deterministic key follows the version's start.
CREATE TABLE c (region text, id bigint, v text);
SELECT scd_register('c', '{region,id}', surrogate => 'deterministic');
CREATE TABLE events (region text, id int, v text, t timestamptz);
INSERT INTO events VALUES ('n', 1, 'a', day(5)), ('n', 2, 'b', day(5)), ('s', 1, 'c', day(5)), ('s', 1, 'd', day(7));
SELECT apply($$'c', 'events', effective => 't'$$);
UPDATE events SET t = day(3) WHERE id = 2;
SELECT apply($$'c', 'events', effective => 't'$$);
-- Only the whole of a composite key is present or absent.
SELECT apply($$'c', mode => 'snapshot', as_of => day(9), query => 'SELECT region, id, v FROM events WHERE v IN (''b'', ''d'')'$$);
SELECT region, id, v, day(valid_from), day(valid_to), scd_key = scd_surrogate(region, id, valid_from)
FROM c ORDER BY scd_key;

-- Any open end, other names, and no flag or surrogate.
CALL fresh($$open_end => 'infinity'$$);
SELECT load('a@1 b@3 gone@5'), load('b@5', $$corrections => 'apply'$$);
CALL fresh($$open_end => '9999-12-31', surrogate => 'none'$$);
SELECT snapshot(1, 'a 2:a'), snapshot(3, 'b');
SELECT k, v, is_current FROM d ORDER BY k, v;
CREATE TABLE "Odd ""one" ("the key" int, "select" text);
SELECT scd_register('"Odd ""one"', '{the key}', valid_from => 'From', valid_to => 'to', is_current => NULL);
SELECT apply($$'"Odd ""one"', effective => 'WHEN', query => 'SELECT k "THE KEY", v "Select", t "when" FROM parse(''a@1 b@2'')'$$);
SELECT * FROM "Odd ""one" ORDER BY "From";

-- Values are converted, then compared by the type's equality. Text, intervals and types without one go by bytes.
CREATE EXTENSION citext SCHEMA loading;
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a int, b json);
CREATE FUNCTION version_starts(type text, VARIADIC texts text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    starts text;
BEGIN
    EXECUTE format('CREATE TABLE typed (k int, v %s)', type);
    PERFORM scd_register('typed', '{k}', guard => 'trigger');
    FOR i IN 1..cardinality(texts) LOOP
        PERFORM scd_apply('typed', mode => 'snapshot', as_of => day(i), query => format('SELECT 1 k, %L::text v', texts[i]));
    END LOOP;
    starts := string_agg(day(valid_from), ' ' ORDER BY valid_from) FROM typed;
    DROP TABLE typed;
    RETURN starts;
END $$;
-- In each case, the first two are the same and the third differs.
SELECT type, version_starts(type, a, b, c) FROM (VALUES
    ('numeric', '1.0', '1.00', '1.01'), ('numeric(3,1)', '1.01', '1.04', '1.06'), ('float8', '0', '-0', 'NaN'),
    ('char(3)', 'a', 'a  ', 'A'), ('text', NULL, NULL, ''), ('bool', 'yes', 't', 'no'),
    ('interval', '1 day', '24:00', '25:00'), ('int[]', '{1,NULL}', '{ 1, null }', '[0:1]={1,NULL}'),
    ('int4range', '[1,2]', '[1,3)', '[1,3]'), ('jsonb', '{"a":1,"b":2}', '{"b":2, "a":1.0}', 'null'),
    ('json', '{"a":1}', '{"a":1}', '{"a": 1}'), ('json[]', '{1}', '{1}', '{2}'), ('pair', '(1,1)', '(1,1)', '(1,2)'),
    ('point', '(1,2)', '1,2', '(2,1)'), ('box', '(0,0),(1,4)', '(1,4),(0,0)', '(0,0),(2,2)'),
    ('mood', 'sad', 'sad', 'glad'), ('positive', '1', '01', '2'),
    ('citext', 'a', 'A', 'A'), ('citext[]', '{a}', '{A}', '{A}'), ('numeric[]', '{1.0}', '{1.00}', '{2}')) cases(type, a, b, c);
SELECT version_starts('positive', '0');
SELECT version_starts('varchar(2)', 'abc');

-- Equal keys are one key, however they are spelled, and whatever the search_path.
CREATE TABLE by_citext (k citext, v text);
CREATE TABLE by_number (k numeric, v text);
CREATE TABLE spellings AS
SELECT * FROM (VALUES ('1e0', 'a', 1), ('2e0', 'a', 1), ('1E0', 'a', 2), ('2E0', 'b', 2)) s(k, v, n);
SELECT scd_register(d, '{k}', guard => 'trigger') FROM unnest('{by_citext,by_number}'::regclass[]) d;
SET search_path = public;
SELECT n, inserted, closed FROM generate_series(1, 2) n,
    scd_apply('loading.by_citext', mode => 'snapshot', as_of => loading.day(n), query => 'SELECT k, v FROM loading.spellings WHERE n = ' || n)
ORDER BY n;
SET search_path = loading, public;
SELECT k, v FROM by_citext ORDER BY 1, 2;
SELECT apply($$'by_number', as_of => day(1), query => 'SELECT 1.0 k, ''a'' v UNION ALL SELECT 1.00, ''b'''$$) ~ '^21000';

-- Toasted values are compared by content, and outlive their source and a split of their version.
CALL fresh();
CREATE TABLE wide (k int, v text, w text);
ALTER TABLE wide ALTER v SET STORAGE external;
INSERT INTO wide SELECT 1, repeat('v', 100000), string_agg(md5(i::text), '') FROM generate_series(1, 1000) i;
SELECT apply(format($$'d', 'wide', mode => 'snapshot', as_of => day(%s)$$, n)) FROM generate_series(1, 2) n;
DROP TABLE wide;
SELECT apply($$'d', effective => 't', corrections => 'apply', query => 'SELECT k, v, w, t FROM parse(''a/x@1'')'$$);
VACUUM d;
SELECT day(valid_from), v = repeat('v', 100000), length(w) FROM d ORDER BY valid_from;

-- Times without a zone are read in the dimension's.
CREATE TABLE zoned (k int, seen timestamptz);
SELECT scd_register('zoned', '{k}', time_zone => 'Europe/Berlin');
SET timezone = 'Asia/Tokyo';
SELECT apply(format($$'zoned', effective => 't', query => %L$$, format('SELECT %s k, %s t, %2$s seen', k, t)))
FROM unnest(ARRAY[$$timestamp '2024-07-01 12:00'$$, $$date '2024-01-01'$$, $$text '2024-01-01 12:00'$$,
                  $$text '2024-01-01 12:00-05'$$, $$timestamptz '2024-01-01 12:00Z'$$]) WITH ORDINALITY u(t, k);
SELECT apply($$'zoned', effective => 't', query => 'SELECT 9 k, text ''noon'' t, now() seen'$$) ~ '^22007', timestamptz '2024-01-01Z';
SET timezone = 'UTC';
SELECT k, valid_from, seen = valid_from FROM zoned ORDER BY k;

SET client_min_messages = warning;
DROP SCHEMA loading CASCADE;
