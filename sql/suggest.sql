\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = iso;
SET timezone = 'UTC';
SET client_min_messages = warning;
CREATE SCHEMA suggest;
SET search_path = suggest, public;

-- A table with a primary key, a time of change and soft deletes.
CREATE TABLE customers (customer_id serial PRIMARY KEY, name varchar(40) COLLATE "C", region text, email text, order_count int,
                        last_login timestamptz, is_deleted boolean, updated_at timestamptz);
INSERT INTO customers SELECT i, 'n' || i, 'r' || i % 3, i || '@example.com', i, NULL, i = 7, '2024-01-01' FROM generate_series(1, 100) i;
SELECT scd_suggest('customers') \gexec
SELECT count(*), min(valid_from) FROM dim_customers;
SELECT scd_suggest('customers');

-- A log of changes, whose primary key only numbers its rows.
CREATE TABLE price_changes (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, sku text, price numeric(8, 2), changed_at timestamp);
INSERT INTO price_changes (sku, price, changed_at) VALUES ('A', 1, '2024-01-01'), ('A', 2, '2024-02-01'), ('A', 3, '2024-02-01');
SELECT scd_suggest('price_changes', 'suggest.price') \gexec
SELECT sku, price, valid_from FROM price ORDER BY valid_from;

-- Times as text get a format, if the sample settles their order.
CREATE TABLE leases (id int PRIMARY KEY, rent int, updated_at text);
INSERT INTO leases VALUES (1, 1, '04.03.2024 9:30'), (2, 1, '25.03.2024');
SELECT substring(scd_suggest('leases') FROM 'CALL.*');
SELECT scd_suggest('leases') \gexec
SELECT id, valid_from FROM dim_leases ORDER BY id;
DELETE FROM leases WHERE id = 2;
SELECT substring(scd_suggest('leases', 'unsettled') FROM 'CALL.*');

-- A key that includes the time.
CREATE TABLE rates (base text, quote text, as_of date, rate float8, PRIMARY KEY (base, quote, as_of));
INSERT INTO rates VALUES ('EUR', 'USD', '2024-01-01', 1.1), ('EUR', 'USD', '2024-01-02', 1.2);
SELECT scd_suggest('rates') \gexec
SELECT business_key, type2, (SELECT count(*) FROM dim_rates) FROM scd_dimensions WHERE dimension = 'dim_rates'::regclass;

-- No constraint, and a key of two columns.
CREATE TABLE stock AS SELECT store_id, product_id, 5 AS quantity FROM generate_series(1, 3) store_id, generate_series(1, 4) product_id;
SELECT scd_suggest('stock') \gexec
SELECT business_key, (SELECT count(*) FROM dim_stock) FROM scd_dimensions WHERE dimension = 'dim_stock'::regclass;

-- Events whose way of marking a deletion only the user knows.
CREATE TABLE telemetry (id serial PRIMARY KEY, drone_id text, ts timestamptz, battery int, op text);
INSERT INTO telemetry (drone_id, ts, battery, op) VALUES ('d1', '2024-01-01', 90, 'I'), ('d1', '2024-01-02', 80, 'U');
SELECT scd_suggest('telemetry') \gexec
SELECT drone_id, battery, valid_from FROM dim_telemetry;

-- An all-text view, with names that need quoting or that scd wants for itself.
CREATE VIEW "Staff list" AS
    SELECT i::text AS "StaffID", 'x' AS "it's
DROP TABLE rates; --", 'soon' AS valid_to, '2024-03-01 10:00' AS "LastModified" FROM generate_series(1, 5) i;
SELECT scd_suggest('"Staff list"', 'Staff history') \gexec
SELECT count(*), min(valid_from), (SELECT count(*) FROM rates) FROM "Staff history";

-- The name that scd would fall back on is taken too, and there is a time as text that a load would refuse.
CREATE TABLE plans (id int PRIMARY KEY, scd_key int, "SCD_KEY" int, version_scd_key int, updated_at text);
INSERT INTO plans VALUES (1, 1, 1, 1, '2024-01-01T10:00'), (2, 2, 2, 2, '2099-12-31');
SELECT scd_suggest('plans') \gexec
SELECT surrogate_key, (SELECT count(*) FROM dim_plans) FROM scd_dimensions WHERE dimension = 'dim_plans'::regclass;

-- A time column with holes is asked about, not used.
UPDATE customers SET updated_at = NULL WHERE customer_id < 3;
SELECT scd_suggest('customers', 'other') \gexec
SELECT count(*) FROM other;

-- A landing table's own key only numbers its documents, so the script asks about those first.
CREATE TABLE landing (n serial PRIMARY KEY, doc jsonb);
SELECT split_part(scd_suggest('landing'), E'\n--\n', 2);

-- Without a key the script asks, and does nothing.
CREATE TABLE paint AS SELECT 'red' AS colour, '{}'::json AS spec FROM generate_series(1, 3);
SELECT scd_suggest('paint') \gexec
SELECT to_regclass('dim_paint') IS NULL;

-- Deletions marked by a letter; and by values that say nothing, where the column stays.
CREATE TABLE lettered (id int PRIMARY KEY, name text, is_deleted char(1));
INSERT INTO lettered VALUES (1, 'a', 'N'), (2, 'b', 'Y');
SELECT scd_suggest('lettered') \gexec
SELECT id FROM dim_lettered;
UPDATE lettered SET is_deleted = 'X' WHERE id = 2;
SELECT scd_suggest('lettered', 'unclear') \gexec
SELECT id, is_deleted FROM unclear ORDER BY id;

-- More columns than one query profiles.
DO $$BEGIN
    EXECUTE format('CREATE TABLE wide AS SELECT %s, i AS wide_id FROM generate_series(1, 3) i', string_agg('0 AS c' || n, ', '))
    FROM generate_series(1, 60) n;
END$$;
DO $$BEGIN EXECUTE scd_suggest('wide'); END$$;
SELECT business_key, cardinality(type2) FROM scd_dimensions WHERE dimension = 'dim_wide'::regclass;

SELECT scd_suggest('customers_pkey');
SELECT scd_suggest(NULL);
DROP SCHEMA suggest CASCADE;
