\set SHOW_CONTEXT never
SET datestyle = iso;
SET timezone = 'UTC';
CREATE SCHEMA facts;
SET search_path = facts, public;

CREATE TABLE customer (id int, region text);
CREATE TABLE product (sku text, label text);
SELECT scd_register('customer', '{id}', guard => 'trigger', time_zone => 'Asia/Tokyo'),
       scd_register('product', '{sku}', scd_type => 1, surrogate => 'identity');
CREATE TABLE change (id int, region text, at timestamptz);
INSERT INTO change VALUES (1, 'north', '2024-01-10'), (1, 'south', '2024-01-20'), (1, NULL, '2024-01-25'), (1, 'east', '2024-01-28');
SELECT inserted FROM scd_apply('customer', 'change', effective => 'at', delete_when => 'region IS NULL');
SELECT inserted FROM scd_apply('product', query => $$SELECT 'A' sku, 'anvil' AS label$$);

CREATE TABLE sale (n int GENERATED ALWAYS AS IDENTITY, buyer bigint, sku varchar(10), sold timestamptz, amount numeric DEFAULT 1,
                   then_key bigint REFERENCES customer (scd_key), strict_key bigint, loaded_key bigint, product_key bigint);
SELECT scd_link('sale', 'then_key', 'customer', '{buyer}', 'sold'),
       scd_link('sale', 'strict_key', 'customer', '{BUYER}', 'Sold', early => 'missing'),
       scd_link('sale', 'loaded_key', 'customer', '{buyer}'),
       scd_link('sale', 'product_key', 'product', '{sku}', missing => 'error');
CREATE VIEW seen AS
    SELECT buyer, sold, (SELECT region FROM customer WHERE scd_key = then_key) AS region_then,
           (SELECT region FROM customer WHERE scd_key = strict_key) AS region_strict,
           (SELECT region FROM customer WHERE scd_key = loaded_key) AS region_loaded,
           (SELECT label FROM product WHERE scd_key = product_key)
    FROM sale ORDER BY buyer, sold;

-- Before the first version, at a start, at an end, in a gap, for ever, no time, an unknown key, no key.
CALL scd_load_facts('sale', query => $$
    SELECT buyer, sold::timestamptz, sku FROM (VALUES
        (1, '2024-01-01', 'A'), (1, '2024-01-10', 'A'), (1, '2024-01-17', 'A'), (1, '2024-01-20', 'A'), (1, '2024-01-25', 'A'),
        (1, 'infinity', 'A'), (1, NULL, 'A'), (2, '2024-01-15', 'A'), (NULL, '2024-01-15', NULL)) v(buyer, sold, sku); -- a comment$$);
TABLE seen;

-- A late change, a newer one, and a key that arrives at last. A link without a time keeps the version it got.
INSERT INTO change VALUES (1, 'west', '2024-01-15'), (1, 'abroad', '2024-02-01'), (2, 'north', '2024-01-01');
SELECT inserted FROM scd_apply('customer', 'change', effective => 'at', delete_when => 'region IS NULL');
SELECT scd_restate('sale');
SELECT scd_restate('sale');
TABLE seen;

-- A missing version fails the whole load where the link asks for that.
CALL scd_load_facts('sale', query => $$SELECT 1 buyer, now() sold, sku FROM unnest('{A,B}'::text[]) sku$$);
SELECT count(*) FROM sale;

-- All-text staging in another letter case. Times without a zone are the dimension's, not the session's.
TRUNCATE sale;
CREATE TABLE staged ("BUYER" text, "Sku" text, "Sold" text, "Amount" text, n text, then_key text, remark text);
INSERT INTO staged VALUES ('1', 'A', '2024-01-20 08:59', '2.5', '7', '7', 'x'), ('1', 'A', '2024-01-20 09:00', NULL, '7', '7', 'x');
SET timezone = 'America/Lima';
CALL scd_load_facts('sale', 'staged');
CALL scd_load_facts('sale', query => $$SELECT 1 buyer, 'A' sku, date '2024-01-20' sold$$);
SET timezone = 'UTC';
SELECT sold, region_then, amount FROM seen JOIN sale USING (sold) ORDER BY 1;

-- A fact's date is midnight in the dimension's zone. Keys may be composite and deterministic, and tables partitioned.
CREATE TABLE store (country text, no int, size text);
SELECT scd_register('store', '{country,no}', guard => 'trigger', surrogate => 'deterministic', open_end => '9999-12-31', time_zone => 'Asia/Tokyo');
CREATE TABLE visit (day date, land text, shop smallint, store_key bytea) PARTITION BY RANGE (day);
CREATE TABLE visit_old PARTITION OF visit FOR VALUES FROM (MINVALUE) TO ('2024-01-20');
CREATE TABLE visit_new PARTITION OF visit DEFAULT;
SELECT scd_link('visit', 'store_key', 'store', '{land,shop}', 'day');
SELECT inserted FROM scd_apply('store', effective => 't', query => $$
    SELECT * FROM (VALUES ('jp', 1, 'small', '2024-01-10'), ('jp', 1, 'large', '2024-01-20 03:00'), ('fr', 1, 'tiny', '2024-01-10'))
        v(country, no, size, t)$$);
CALL scd_load_facts('visit', query => $$
    SELECT 'jp' land, 1 shop, unnest('{2024-01-19,2024-01-20,2024-01-21,10000-01-01}'::date[]) AS day$$);
SELECT day, size FROM visit LEFT JOIN store ON scd_key = store_key ORDER BY 1;

-- A late row moves the start of a version, and with it the deterministic key.
SELECT updated + inserted > 0 AS moved FROM scd_apply('store', effective => 't', query => $$
    SELECT 'jp' country, 1 AS no, 'large' size, '2024-01-19 12:00' t$$);
SELECT scd_restate('visit');
SELECT day, size FROM visit LEFT JOIN store ON scd_key = store_key ORDER BY 1;

-- Links follow renames, and go with their column or table.
ALTER TABLE visit RENAME shop TO "Shop no";
ALTER TABLE visit RENAME day TO "when";
ALTER TABLE visit RENAME store_key TO sk;
SELECT key_column, business_key, at, scd_restate(fact) FROM scd_links WHERE fact = 'visit'::regclass;
ALTER TABLE visit DROP land;
ALTER TABLE visit DROP sk;
DROP VIEW seen;
DROP TABLE product;
DROP TABLE product CASCADE;
SELECT scd_unlink('sale', 'LOADED_KEY');
SELECT fact, key_column FROM scd_links WHERE fact IN ('sale', 'visit') ORDER BY 2;

SET client_min_messages = warning;
DROP SCHEMA facts CASCADE;
SELECT count(*) FROM scd_links;
