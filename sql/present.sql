-- The present is today, whatever is announced for later.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse
SET timezone = 'UTC';
SET client_min_messages = warning;
CREATE SCHEMA present;
SET search_path = present, public;

-- A's price will rise, B's stays, C will go and D will come.
CREATE TABLE prices AS SELECT sku, price, current_date + days AS t
FROM (VALUES ('A', 10, -9), ('A', 15, 90), ('B', 5, -9), ('C', 7, -9), ('C', NULL, 90), ('D', 3, 90)) v(sku, price, days);
CREATE TABLE q (sku text, price int, note text);
CREATE TABLE daily (sku text, price int, valid_from date, valid_to date);
SELECT scd_register('q', '{sku}', type2 => '{price}', type1 => '{}'), scd_register('daily', '{sku}', inclusive_end => true, open_end => '9999-12-31');
SELECT scd_create_views(dimension), (scd_apply(dimension, 'prices', effective => 't', max_future => '1 year', delete_when => 'price IS NULL')).inserted
FROM unnest('{q,daily}'::regclass[]) dimension;
SELECT sku, price, is_current FROM q_current ORDER BY 1;
SELECT sku, price, is_current FROM daily_current ORDER BY 1;
SELECT business_key, change FROM scd_diff('q', current_date - 5);
SELECT business_key, change FROM scd_diff('q', current_date - 5, 'infinity') ORDER BY 1;

-- A link without a time. As with one, a fact before its key's first version gets that, unless "early" says otherwise.
CREATE TABLE sales (sku text, first_key bigint, strict_key bigint);
SELECT scd_link('sales', 'first_key', 'q', '{sku}'), scd_link('sales', 'strict_key', 'q', '{sku}', early => 'missing');
CREATE VIEW sold AS
    SELECT s.sku, a.price AS first, b.price AS strict FROM sales s LEFT JOIN q a ON a.scd_key = first_key LEFT JOIN q b ON b.scd_key = strict_key ORDER BY 1;
CALL scd_load_facts('sales', query => 'SELECT DISTINCT sku FROM prices');
TABLE sold;
ANALYZE q;
UPDATE sales SET first_key = NULL, strict_key = NULL;
SELECT scd_restate('sales');
TABLE sold;

-- What was loaded is present at once, also within the same statement.
DO $$
BEGIN
    FOR price IN 1 .. 3 LOOP
        CALL scd_merge('q', query => format('SELECT ''E'' sku, %s price', price));
        CALL scd_load_facts('sales', query => 'SELECT ''E'' sku', again => true);
        RAISE WARNING 'price %', (SELECT c.price FROM q_current c WHERE sku = 'E');
    END LOOP;
END
$$;
SELECT string_agg(strict::text, ' ' ORDER BY strict) FROM sold WHERE sku = 'E';

-- An announced version becomes the present by itself.
CALL scd_merge('q', query => $$SELECT 'E' sku, 4 price$$, as_of => clock_timestamp() + interval '0.2 s');
SELECT pg_sleep(0.2);
SELECT price FROM q_current WHERE sku = 'E';

-- The view follows the grain.
CREATE TABLE coarse (k int, v text);
SELECT scd_register('coarse', '{k}', grain => 'day'), scd_create_views('coarse'), scd_alter('coarse', grain => 'microsecond');
CALL scd_merge('coarse', query => $$SELECT 1 k, 'new' v$$);
SELECT v FROM coarse_current;

-- A partial row must not come to look whole.
CREATE TABLE partial (k int, v text, w text);
SELECT scd_register('partial', '{k}', grain => 'day');
CALL scd_merge('partial', query => $$SELECT 1 k, 'a' v, timestamptz '2024-03-05 09:00Z' t$$, effective => 't', missing_columns => 'keep');
SELECT scd_alter('partial', grain => 'hour');
CALL scd_prune('partial', marks_before => '2024-03-05 09:00:00.000001Z');
SELECT scd_alter('partial', grain => 'hour');

-- DML is for now, and is not put off behind what is announced.
SELECT scd_enable_triggers('q');
UPDATE q SET price = 11 WHERE sku = 'A';
\echo :SQLSTATE
UPDATE q SET price = 11 WHERE sku = 'A' AND is_current;
UPDATE q_current SET price = 11 WHERE sku = 'A';
UPDATE q SET price = 8 WHERE sku = 'C';
DELETE FROM q WHERE sku = 'C';
DELETE FROM q WHERE sku = 'D';
INSERT INTO q (sku, price) VALUES ('C', 8);
UPDATE q_current SET price = 6 WHERE sku = 'B' RETURNING price;
UPDATE q SET price = price WHERE sku = 'A' RETURNING price;

BEGIN;
SET LOCAL scd.effective_time = '2204-01-01';
\set VERBOSITY sqlstate
UPDATE q SET price = 0 WHERE sku = 'B';
ROLLBACK;

-- Within a day it may be ahead. A later statement must then name its time too.
BEGIN;
SELECT set_config('scd.effective_time', (now() + interval '2 hours')::text, true) <> '';
UPDATE q SET price = 7 WHERE sku = 'B';
COMMIT;
UPDATE q SET price = 8 WHERE sku = 'B';
BEGIN;
SELECT set_config('scd.effective_time', (now() + interval '3 hours')::text, true) <> '';
UPDATE q SET price = 8 WHERE sku = 'B';
COMMIT;
SELECT string_agg(price::text, ' ' ORDER BY valid_from) FROM q WHERE sku = 'B';

-- A source's clock may be a little ahead.
CALL scd_merge('q', query => $$SELECT 'F' sku, 1 price$$, as_of => clock_timestamp() + interval '30 s');
UPDATE q SET price = 2 WHERE sku = 'F' RETURNING price;

-- A correction announces nothing, but it can reach up to what is announced, and change that.
CALL scd_correct('daily', '{"sku": "B"}', '{"price": 6}', NULL, current_date + 400);
CALL scd_correct('daily', '{"sku": "B"}', NULL, current_date + 400);
CALL scd_correct('daily', '{"sku": "A"}', '{"price": 11}', NULL, current_date + 90);
CALL scd_correct('daily', '{"sku": "A"}', '{"price": 16}', current_date + 90);
SELECT sku, string_agg(price::text, ' ' ORDER BY valid_from) FROM daily WHERE sku <= 'B' GROUP BY 1 ORDER BY 1;

-- A member that is inferred now shows in a column that is added later.
CREATE TABLE visits (k int, visitor bigint);
SELECT scd_link('visits', 'visitor', 'coarse', '{k}', missing => 'infer');
CALL scd_load_facts('visits', query => 'SELECT generate_series(1, 2) k');
SELECT scd_alter('coarse', derived => '{"guessed": "inferred"}');
SELECT k, guessed FROM coarse_current ORDER BY k;

-- A run that has nothing to run is no success.
CALL scd_run();

DROP SCHEMA present CASCADE;
