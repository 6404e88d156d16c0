-- Values as people write them. Each is loaded from a text column and from a JSON field.
SET timezone = 'UTC';
SET datestyle = 'ISO, MDY';
\pset null (null)
\set SHOW_CONTEXT never
CREATE SCHEMA value_tests;
SET search_path = value_tests, public;

CREATE FUNCTION stored(type text, source text, options text, key text) RETURNS text LANGUAGE plpgsql
SET client_min_messages = error AS $$
DECLARE
    result text;
    hint text;
    dimension text := quote_ident(key || ' ' || type);
BEGIN
    IF to_regclass(dimension) IS NULL THEN
        EXECUTE format('CREATE TABLE %s (k int, v %s)', dimension, type);
        PERFORM scd_register(dimension::regclass, ARRAY[key], time_zone => 'Europe/Berlin', guard => 'trigger');
    END IF;
    BEGIN
        EXECUTE format('CALL scd_merge(%L, query => %L %s)', dimension, source, options);
        EXECUTE format('SELECT v::text FROM %s', dimension) INTO result;
        RAISE SQLSTATE 'UNDO0';
    EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
        RETURN result;
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS hint = pg_exception_hint;
        RETURN SQLSTATE || coalesce(' try ' || (SELECT string_agg(m[1], ' or ') FROM regexp_matches(hint, ': "([^"]*)"}', 'g') m), '');
    END;
END $$;

CREATE FUNCTION as_read(type text, value text, format text = NULL, trims bool = false, key text = 'k') RETURNS text
LANGUAGE sql AS $$
    SELECT CASE WHEN from_column IS NOT DISTINCT FROM from_field THEN from_column
                ELSE format('column: %s, field: %s', from_column, from_field) END
    FROM format(', trim_text => %L, formats => %L', trims, jsonb_strip_nulls(jsonb_build_object('v', format))) options,
         stored(type, format('SELECT 1 k, %L::text v', value), options, key) from_column,
         stored(type, format('SELECT %L::jsonb doc', jsonb_build_object('k', 1, 'v', value)),
                options || ', json_column => ''doc''', key) from_field
$$;

-- With no argument. The dimension's zone is an hour east of UTC.
SELECT *, as_read(type, value) FROM (VALUES
    ('int', ''), ('numeric', ' '), ('date', ''), ('bool', ''), ('money', ''), ('text', ''), ('bytea', ''),
    ('int', '7.0'), ('bigint', ' -7.00 '), ('int', '7.5'), ('int', '.0'), ('bigint', '1.23457E+11'),
    ('numeric', '1.234,50'), ('numeric', '1,234.50'),
    ('timestamptz', 'Mon Mar 04 2024 09:00:00 GMT+0100'),
    ('timestamptz', 'Mon Mar 04 2024 09:00:00 GMT-0530 (Some Standard Time)'),
    ('timestamptz', '2024-03-04 09:00:00 UTC+02:00'), ('timestamptz', '2024-03-04T09:00:00utc-2'),
    ('timestamptz', '2024-03-04 09:00 GMT +0200'), ('timestamptz', '2024-03-04 09:00 PM-05'),
    ('timestamptz', '2024-03-04 09:00 EST-05:00'), ('timestamptz', '2024-03-04 09:00 Etc/GMT+2'),
    ('timestamptz', '04-Mar-2024 09:00'), ('timestamptz', 'Mar-04-2024 09:00'), ('timetz', '09:00 GMT+2'),
    ('timestamptz[]', '{"2024-03-04 09:00 GMT+2"}'),
    ('date', '25.02.2024'), ('timestamp', '25/02/2024 9:00:30 PM'), ('date', '45355'), ('date', '1709510401'), ('date', '1709510401000')
) v(type, value);

-- A date loads if it has one reading, and a zone if it has one meaning.
SELECT *, as_read(type, value) FROM (VALUES
    ('date', '03/25/2024'), ('date', '4 Mar 2024'), ('date', '04-Mar-24'), ('date', '05.05.2024'), ('date', '20240304'),
    ('date', '2024/03/04'), ('date', '03/25/24'), ('date', '04.03.2024'), ('date', '25.03.24'), ('date', '201104'),
    ('date', '25-MAR-61'), ('date', '03/25/30'), ('date', '25-Mar-70'), ('date', '25 Mar 2061'), ('date', '20610325'),
    ('timestamp', '1/2/2024 9:00:30 PM'), ('date', '02/31/2024'), ('date', '-infinity'), ('timestamptz', 'infinity'),
    ('timestamp', '2024-03-04T23:30-05:00'), ('date', '2024-03-04T23:30Z'), ('timestamp', '4 Mar 2024 23:30 EST'),
    ('timestamp', '2024-03-04 23:30 Asia/Kolkata'), ('timestamp', '2024-03-04 23:30'),
    ('time', '2024-03-04 23:30Z'), ('time', '23:30Z'), ('time', '11:30 PM'),
    ('timestamptz', '2024-03-04 10:00 IST'), ('timestamptz', 'Mon Mar 04 10:00:00 CST 2024'), ('timetz', '10:00 IST'),
    ('timestamptz', '2024-03-31 02:30'), ('timestamptz', '31 Mar 2024 02:30'), ('timestamp', '2024-03-31 02:30'),
    ('timestamptz', '2024-03-10 02:30 America/New_York'), ('timestamptz', '2018-11-04 America/Sao_Paulo'),
    ('int', '1.000'), ('int', '1000.000'), ('numeric', '1.000'), ('numeric(5)', '2.5'), ('int', '1,234'), ('float8', '1,5'),
    ('interval', '-1 2:00'), ('interval', '-1 days +02:00'), ('interval', '-2:30'), ('interval', '1,5 h'), ('interval', '1 day, 2:00:00'),
    ('numeric', 'a,b'), ('money', '1,50'), ('money', '$1.50'), ('money', '($1.50)'), ('money', '$1,234.50')
) v(type, value);

-- The same holds for the parts of a value.
CREATE TYPE visit AS (day date, gone int, guests int);
ALTER TYPE visit DROP ATTRIBUTE gone;
SELECT *, as_read(type, value, format) FROM (VALUES
    ('date[]', '[0:2]={25.03.2024,NULL,03/26/2024}', NULL), ('date[]', '{04.03.2024}', NULL), ('date[]', '{04.03.2024}', 'DD.MM.YYYY'),
    ('timestamp[]', '{{2024-03-04T23:30Z}}', NULL), ('int[]', '{}', NULL), ('money[]', '{"1,50"}', NULL),
    ('daterange', '[25.03.2024, "Mar 27, 2024"]', NULL), ('daterange', '[04.03.2024,)', NULL), ('daterange', ' empty', NULL),
    ('tsrange[]', '{"(,2024-03-04T23:30Z]"}', NULL), ('visit', '(25.03.2024,2.0)', NULL), ('visit[]', '{"(04.03.2024,)"}', NULL)
) v(type, value, format);
SELECT *, stored(type, format('SELECT %L::jsonb doc', '{"k": 1, "v": ' || value || '}'), ', json_column => ''doc''', 'k') FROM (VALUES
    ('int', '1.000'), ('int', '2.6'), ('int[]', '[[1, 2.0], [null, "4"]]'), ('int[]', '[2.6]'), ('int[]', '[]'), ('jsonb[]', '[[1], ["a"]]'),
    ('visit', '{"day": "25.03.2024"}'), ('visit', '{"dya": "2024-03-25"}'), ('money', '1.5')
) v(type, value);

-- Typed values
SET datestyle = 'German';
SET intervalstyle = 'sql_standard';
SET extra_float_digits = -5;
SELECT *, stored(type, 'SELECT 1 k, ' || value || ' v', '', 'k') FROM (VALUES
    ('text', 'date ''2024-03-04'''), ('text', 'timestamptz ''2024-03-04 23:30Z'''), ('text', 'interval ''1 day 2 hours'''),
    ('text', '1 / 3::float8'), ('text', 'ARRAY[date ''2024-03-04'']'), ('text', '''visit''::regtype'),
    ('int', '2.6'), ('int', '2.6::float8'), ('int', '2.0'), ('int[]', 'ARRAY[2.6]'), ('numeric(4,1)', '1.26'),
    ('timestamptz', 'timestamp ''2024-03-31 02:30''')
) v(type, value);
SET datestyle = 'ISO, MDY';
RESET intervalstyle;
RESET extra_float_digits;

-- Formats
SELECT *, as_read(type, value, format) FROM (VALUES
    ('date', '04.03.2024', 'DD.MM.YYYY'), ('timestamptz', '4.3.2024 9:30', 'DD.MM.YYYY HH24:MI'),
    ('timestamptz', '04.03.2024', 'DD.MM.YYYY HH24:MI'), ('timestamp', '31.03.2024 02:30', 'DD.MM.YYYY HH24:MI'),
    ('timestamptz', '04.03.2024 09:30 +02:00', 'DD.MM.YYYY HH24:MI TZH:TZM'), ('time', '9.30 PM', 'HH12.MI AM'),
    ('date', '01.01.0001', 'DD.MM.YYYY'), ('date', '', 'DD.MM.YYYY'),
    ('timestamptz', '1709510400.25', 'epoch'), ('timestamptz', '-1', 'epoch_ms'),
    ('timestamp', '1709510400000001', 'epoch_us'), ('timestamptz', '1709510400000001000', 'epoch_ns'),
    ('date', '19786', 'epoch_days'), ('timestamptz', '19786', 'epoch_days'),
    ('bytea', 'AP8=', 'base64'), ('bytea', '00ff', 'hex'), ('time', '34200000', 'epoch_ms'), ('interval', '90', 'epoch'),
    ('numeric', '-1.234.567,50', 'decimal_comma'), ('float8', '1 234,5', 'decimal_comma'), ('int', '1.000', 'decimal_comma'),
    ('numeric', '1,234.50', 'decimal_point'), ('money', '-$1,234.50', 'decimal_point'), ('money', '1,50', 'decimal_comma'),
    ('date', '45355', 'excel_days'), ('timestamptz', '45355.4166666667', 'excel_days'), ('time', '0.4166666667', 'excel_days'),
    ('timestamp', '2024-03-04 09:30 PM', 'YYYY-MM-DD HH12:MI AM'), ('timestamp', '2024-03-04', 'YYYY-MM-DD HH12:MI AM'),
    ('timestamp', '202403041030', 'YYYYMMDDHH24MISS'), ('time', '10:00:00,5', 'HH24:MI:SS,US'),
    ('timetz', '09:30 -05', 'HH24:MI TZH:TZM'), ('date', '4th MARCH 2024', 'DDth Month YYYY')
) v(type, value, format);

-- What does not fit its format is never half read.
SELECT *, as_read(type, value, format) FROM (VALUES
    ('timestamptz', '04.03.2024 09:30', 'DD.MM.YYYY'), ('timestamptz', '04.03.2024 9:30 PM', 'DD.MM.YYYY HH24:MI'),
    ('date', '04.03.24', 'DD.MM.YYYY'), ('date', '04.03', 'DD.MM.YYYY'), ('date', '30.02.2024', 'DD.MM.YYYY'),
    ('timestamptz', '1709510400000', 'epoch'), ('timestamptz', 'soon', 'epoch'), ('time', '86401', 'epoch'),
    ('numeric', '1.5', 'decimal_comma'), ('numeric', '0.125', 'decimal_comma'), ('numeric', '1,234.500', 'decimal_comma'),
    ('numeric', '1,50', 'decimal_point'), ('int', '1,5', 'decimal_comma'), ('date', '0', 'excel_days'),
    ('timestamptz', '31.03.2024 02:30', 'DD.MM.YYYY HH24:MI'),
    ('date', '1', 'unix'), ('date', '1', ''), ('timestamp', '2024-03-04 12:03', 'yyyy-MM-dd HH:mm'),
    ('text', '1', 'epoch'), ('date', '1', 'decimal_comma'), ('int', '2024', 'YYYY')
) v(type, value, format);

-- No part of a date is guessed.
SELECT *, as_read(type, value, format) FROM (VALUES
    ('date', '00000000', 'YYYYMMDD'), ('timestamp', '0000-00-00 00:00:00', 'YYYY-MM-DD HH24:MI:SS'),
    ('date', '15.00.1980', 'DD.MM.YYYY'), ('date', '0.3.1980', 'DD.MM.YYYY'), ('date', '01.01.0000', 'DD.MM.YYYY'),
    ('date', '2024', 'YYYY-MM-DD'), ('date', '201104', 'YYYYMMDD'), ('date', 'Mar 2024', 'Mon YYYY DD'),
    ('date', '20001010', 'YYYYMMDD'), ('date', '100100', 'DDMMYY'), ('date', '2024-03', 'YYYY-MM'),
    ('date', '00000', 'YYDDD'), ('date', '2024W00', 'IYYY"W"IW'), ('date', '004.003.2024', 'DD.MM.YYYY'),
    ('date', '2024100', 'YYYYDDD'), ('date', 'Monday, 1 Jan 2024', 'Day, DD Mon YYYY')
) v(type, value, format);

-- A number needs its format only if it stands for a time.
SELECT *, stored(type, 'SELECT 1 k, ' || value || ' v', format(', formats => ''{"v": "%s"}''', format), 'k') FROM (VALUES
    ('date', '20240304', 'YYYYMMDD'), ('timestamptz', '1709510400::float8', 'epoch'),
    ('numeric', '1.234', 'decimal_comma'), ('date', 'date ''2024-03-04''', 'DD.MM.YYYY')
) v(type, value, format);
SELECT stored('float8', $$SELECT '{"k": 1, "v": 1.234}'::jsonb doc$$,
              $$, json_column => 'doc', formats => '{"v": "decimal_comma"}'$$, 'k');

SELECT type, quote_literal(as_read(type, value, trims => true))
FROM (VALUES ('text', E' a b\t\r\n'), ('varchar(1)', U&'\FEFF\00E0\00A0'), ('text', '  ')) v(type, value);

-- A key converts exactly.
SELECT *, as_read(type, value, key => 'v') FROM (VALUES
    ('int', '10.0'), ('int', '10.1'), ('int', ''), ('numeric(5,1)', '10.10'), ('numeric(5,1)', '10.15'),
    ('date', '2024-03-04 00:00'), ('date', '2024-03-04 09:00'), ('timestamp(0)', '2024-03-04 09:00:00.4'),
    ('float8', '9007199254740993'), ('float8', '9007199254740992'), ('float8', '0.10000000000000001'),
    ('float4', '16777217'), ('float4', '1234567'), ('float4', '-0.0012'), ('float4', '1e20'), ('float4', '0'),
    ('float4', 'NaN'), ('float4', '-Infinity')
) v(type, value);
SELECT *, stored(type, 'SELECT 1 k, ' || value || ' v', '', 'v') FROM (VALUES
    ('int', '10.0'), ('int', '10.1'), ('bigint', '10.5::float8'), ('numeric(5)', '10.1'), ('float4', '16777217'),
    ('float4', '1234567.0'), ('date', 'timestamp ''2024-03-04'''), ('date', 'timestamp ''2024-03-04 09:00''')
) v(type, value);

CREATE TABLE d (k text, n int, amount numeric, born date, region text CHECK (region <> 'bad'));
SELECT scd_register('d', '{k}');

-- A value with two readings fails the load, since the others of its column may be misread.
\set dates 'CALL scd_merge(''d'', ''s'', effective => ''at'', missing_columns => ''null'', on_error => ''reject'''
CREATE TABLE s AS SELECT * FROM (VALUES ('a', '25/02/2024'), ('b', '01/02/2024')) v(k, at);
:dates);
:dates, formats => '{"at": "DD/MM/YYYY"}');
SELECT k, valid_from FROM d ORDER BY k;
CALL scd_merge('d', missing_columns => 'null', on_error => 'reject', query => $$
    SELECT * FROM (VALUES ('a', '1.234'), ('c', '1,5')) v(k, amount)$$);
CALL scd_merge('d', 's', missing_columns => 'null', scope => '{"born": "01/02/2024"}');
CALL scd_correct('d', '{"k": "a"}', '{"amount": "1,5"}');
TRUNCATE d;

-- A new key is neither padded, empty nor too long, unless trim_text says what to do.
\set keys 'CALL scd_merge(''d'', missing_columns => ''null'', query => '
:keys $$SELECT 'A1 ' k$$);
:keys $$SELECT unnest(ARRAY['A1', '', U&'\00A0A1', repeat('compressible', 1000), string_agg(md5(n::text), '')]) k
    FROM generate_series(1, 100) n$$, on_error => 'reject');
SELECT left(reason, 50) AS reason FROM scd_rejects('d');
:keys $$SELECT 'B ' k$$, trim_text => false);
:keys $$SELECT 'B ' k, 1 n$$);
-- It may stand for a key that a snapshot lacks, and so may one that does not convert.
:keys $$SELECT unnest(ARRAY['A1 ', 'B ']) k$$, mode => 'snapshot', on_error => 'reject', max_delete_fraction => 1);
:keys $$SELECT *, 1 n FROM (VALUES ('A1', 'soon'), ('B ', (now() + '1 hour')::text)) v(k, day)$$,
    mode => 'snapshot', on_error => 'reject', as_of_column => 'day');
SELECT quote_literal(left(k, 12)) AS k, n FROM d WHERE is_current ORDER BY 1;
CREATE TABLE uses (k text, at date, key bigint);
SELECT scd_link('uses', 'key', 'd', '{k}', 'at', missing => 'infer');
CALL scd_load_facts('uses', query => $$SELECT 'A1 ' k, current_date at$$);
CALL scd_load_facts('uses', query => $$SELECT unnest(ARRAY['A1', 'B ', '', ' C']) k, current_date at$$, on_error => 'reject');
CALL scd_load_facts('uses', query => $$SELECT ' C' k, current_date at$$, trim_text => false);
SELECT quote_literal(uses.k) AS k, uses.k = d.k AS is_linked FROM uses JOIN d ON scd_key = key ORDER BY 1;
DROP TABLE uses;
TRUNCATE d;
CREATE TABLE pairs (a char(3), b text, v text, loud text GENERATED ALWAYS AS (upper(v)) STORED NOT NULL);
SELECT scd_register('pairs', '{a,b}');
CALL scd_merge('pairs', on_error => 'reject', query => $$
    SELECT * FROM (VALUES ('a ', '', 'x'), (' ', '', 'x'), ('c', 'c', NULL)) v(a, b, v)$$);
SELECT reason FROM scd_rejects('pairs');

-- The same JSON names the same key everywhere.
CREATE TABLE odd (at timestamptz[], doc jsonb, visit visit, v text);
SELECT scd_register('odd', '{at,doc}', guard => 'trigger');
CALL scd_merge('odd', json_column => 'j', as_of => '2024-01-01Z', missing_columns => 'null', query => $$SELECT unnest(ARRAY[
    '{"at": ["2024-01-01 12:00 GMT+01"], "doc": "1", "v": "string"}', '{"at": ["2024-01-01 12:00 GMT+01"], "doc": 1, "v": "number"}']) j$$);
\set key '''{"at": ["2024-01-01 12:00 GMT+01"], "doc": "1"}'''
CALL scd_correct('odd', :key, '{"visit": {"day": "25.03.2024"}}');
CALL scd_merge('odd', query => 'SELECT at, doc, visit, v FROM odd LIMIT 0', mode => 'snapshot', scope => '{"doc": "1"}',
    as_of => '2024-02-01Z', max_delete_fraction => 1);
SELECT at, doc, visit, v, is_current FROM odd ORDER BY v;
SELECT count(*) FROM scd_history('odd', :key);
CALL scd_forget('odd', :key);
SELECT v FROM odd;

CREATE TABLE prices (price money, n int);
SELECT scd_register('prices', '{price}', guard => 'trigger');
CALL scd_merge('prices', query => $$SELECT 1234.5 price, 'x' n$$, on_error => 'reject');
CALL scd_forget('prices', jsonb_build_object('price', 1234.5::money));
SELECT count(*) FROM scd_rejects('prices');

-- A table's column and a field of its name must agree.
CREATE TABLE landing (k text, doc jsonb);
INSERT INTO landing VALUES ('a', '{"k": "a"}'), ('b', '{}'), ('3', '{"k": "c"}');
CALL scd_merge('d', 'landing', json_column => 'doc', missing_columns => 'null', on_error => 'reject');
CALL scd_merge('d', query => 'SELECT * FROM landing', json_column => 'doc', missing_columns => 'null');
DELETE FROM landing WHERE k = '3';
CALL scd_merge('d', 'landing', json_column => 'doc', missing_columns => 'null');
TRUNCATE d;

-- A tiebreak in text ranks as what it is read as.
CALL scd_merge('d', tiebreak => 'born', missing_columns => 'null', query => $$
    SELECT 'a' k, unnest(ARRAY['25.03.2024', '13.04.2024']) born$$);
CALL scd_merge('d', tiebreak => 'rank', formats => '{"rank": "decimal_comma"}', missing_columns => 'null', query => $$
    SELECT * FROM (VALUES ('b', '9,5', 'lower'), ('b', '10,5', 'higher')) v(k, rank, region)$$);
SELECT k, born, region FROM d ORDER BY k;
TRUNCATE d;

-- Renaming. Conditions keep the source's names.
CREATE TABLE people AS SELECT 'a' "Id", 'north' "Home Region", 'x' reason, '04.03.2024' "Day", '1,5' "Score";
CREATE VIEW documents AS SELECT to_jsonb(people) doc FROM people;
CALL scd_merge('d', 'people');
CALL scd_merge('d', 'documents', json_column => 'doc');
CALL scd_merge('d', query => $$SELECT "Id" k, 1 n, 1 amount, current_date born, reason, "Home Region" FROM people$$);
\set people 'missing_columns => ''null'', effective => ''at'', formats => ''{"at": "DD.MM.YYYY", "score": "decimal_comma"}'', '
\set people :people 'new_columns => ''add'', rename => ''{"id": "k", "Home Region": "region", "Day": "at", "Score": "score"}'''
CALL scd_merge('d', 'documents', json_column => 'doc', reject_when => $$doc->>'reason' <> 'x'$$, :people);
CALL scd_merge('d', 'people', reject_when => $$reason <> 'x' OR "Id" = ''$$, :people);
SELECT k, region, score, pg_typeof(score), valid_from FROM d;
CALL scd_merge('d', 'people', rename => '{"Ident": "k"}');
CALL scd_merge('d', 'people', rename => '{"Id": "k", "reason": "k"}');
CALL scd_merge('d', json_column => 'doc', query => $$SELECT '{"Id": "a", "k": "b"}'::jsonb doc$$, rename => '{"Id": "k"}');
CALL scd_merge('d', 'people', rename => '["k"]');
CALL scd_merge('d', 's', missing_columns => 'null', formats => '{"bron": "epoch"}');
CALL scd_merge('d', query => $$SELECT 'a' k, 1709510400 born$$, missing_columns => 'null');
TRUNCATE d;

-- A row that breaks a CHECK is set aside. In a snapshot its key stays.
ALTER TABLE d ADD twice int GENERATED ALWAYS AS (n * 2) STORED CHECK (twice < 10), ADD CHECK (1 / amount > 0);
CALL scd_merge('d', missing_columns => 'null', as_of => '2024-01-01', query => $$SELECT 'b' k, 'south' region$$);
CALL scd_merge('d', missing_columns => 'null', mode => 'snapshot', on_error => 'reject', query => $$
    SELECT * FROM (VALUES ('a', 1, 1, 'north'), ('b', 1, 1, 'bad'), ('c', 5, 1, NULL), ('d', 1, 0, NULL)) v(k, n, amount, region)$$);
SELECT k, region, is_current FROM d ORDER BY k;
SELECT data->>'k' AS k, reason FROM scd_rejects('d') WHERE revision = (SELECT max(revision) FROM scd_rejects('d'));

-- Nor does such a row add a column.
CALL scd_merge('d', missing_columns => 'null', on_error => 'reject', json_column => 'doc', new_columns => 'add', query => $$
    SELECT unnest(ARRAY['{"k": "e", "n": 5, "of_bad": 1}', '{"k": "f", "n": 1, "of_good": 1}']::jsonb[]) AS doc$$);
-- Whatever else makes it bad: its scope, its key, a new field, or the lack of one.
CALL scd_merge('d', on_error => 'reject', json_column => 'doc', new_columns => 'add', scope => '{"region": "in"}', query => $$
    SELECT '{"k": "g", "n": 1, "amount": 1, "born": null, "region": "in", "score": 1, "of_good": 1}' || given doc
    FROM unnest(ARRAY['{"region": "out", "of_outside": 1}', '{"k": "g ", "of_padded": 1}', '{"of_sound": 1}',
                      '{"k": "h", "of_sound": "x", "of_misfit": 1}', '{"k": "i", "of_partial": 1}']::jsonb[]) given$$);
SELECT attname FROM pg_attribute WHERE attrelid = 'd'::regclass AND starts_with(attname, 'of_');

-- Facts share all of this, loaded directly or by a flow.
CREATE TABLE shops (shop int, name text);
SELECT scd_register('shops', '{shop}', surrogate => 'identity');
CALL scd_merge('shops', query => $$SELECT 10 shop, 'corner' AS name$$, as_of => '2024-01-01');
CREATE TABLE sales (shop int, at timestamptz, units int, price numeric, note text, shop_key bigint);
SELECT scd_link('sales', 'shop_key', 'shops', '{shop}', 'at');
CALL scd_load_facts('sales', query => $$SELECT 10.1 shop, now() at$$);
CALL scd_load_facts('sales', query => $$SELECT 10 "Shop No", now() at, 1 units$$);
CALL scd_load_facts('sales', on_error => 'reject', query => $$SELECT 10 shop, unnest('{01/02/2024,25/02/2024}'::text[]) at$$);
CALL scd_load_facts('sales', on_error => 'reject', query => $$SELECT 10 shop, 1 at$$, formats => '{"at": "decimal_comma"}');
CALL scd_load_facts('sales', query => $$
    SELECT '10.0' shop, at, 2.0 units, '' price FROM unnest('{25/02/2024,2024-03-04 09:00 GMT+0100}'::text[]) at$$);
CALL scd_load_facts('sales', query => $$SELECT 10 shop, now() at, 2.6 units$$);
CREATE TABLE till (id serial PRIMARY KEY, "Shop No" text, at bigint, price text, note text);
CREATE INDEX ON sales (shop);
INSERT INTO till VALUES (DEFAULT, '10', 1709596800, '1.234,50', ' paid '), (DEFAULT, '10', 1709596800, '1.5', '');
SELECT scd_create_flow('till', 'sales', 'till', checkpoint => 'id', start_after => 0, options => '{"rename": {"Shop No": "shop"},
    "formats": {"at": "epoch", "price": "decimal_comma"}, "trim_text": true, "on_error": "reject"}');
CALL scd_run('till');
ALTER TABLE till RENAME "Shop No" TO shop_no;
SELECT options->'rename' AS rename FROM scd_flows WHERE name = 'till';
SELECT shop, at, units, price, quote_literal(note) AS note, shop_key FROM sales ORDER BY at;

-- A pattern takes no offset for the seconds, no number without its first zero, and no quarter.
SELECT *, as_read(type, value, format) FROM (VALUES
    ('timestamptz', '2024-03-04 10:00:00.5 -05:00', 'YYYY-MM-DD HH24:MI:SS.US TZH:TZM'),
    ('timestamptz', '2024-03-04 10:00:00 -05:00', 'YYYY-MM-DD HH24:MI:SS.US TZH:TZM'),
    ('timestamptz', '2024-03-04 10:00+02', 'YYYY-MM-DD HH24:MI:SS'), ('timestamp', '2024-03-04-10.00.30', 'YYYY/MM/DD HH24:MI:SS'),
    ('date', '010124', 'MMDDYY'), ('date', '10124', 'MMDDYY'), ('time', '13000', 'HH24MISS'),
    ('date', '2024-Q3', 'YYYY-"Q"Q'), ('date', '2024', 'YYYY'), ('date', '2024-Q3-08', 'YYYY-"Q"Q-MM'),
    ('tstzmultirange', '{[2024-03-04 10:00 GMT+01:00,)}', NULL)) c(type, value, format);

SET client_min_messages = error;
DROP SCHEMA value_tests CASCADE;
