-- scd_suggest for rows with a start and an end
SET TIME ZONE 'UTC';
SET datestyle = ISO;
CREATE TABLE tariff AS SELECT 'A' sku, 10 price, date '2026-01-01' valid_from, date '2026-04-01' valid_to
    UNION ALL SELECT 'A', 12, '2026-06-01', '2026-09-01';
SELECT scd_suggest('tariff', 'dim_tariff') AS script \gset
\echo :script
:script
SELECT sku, price, valid_from, valid_to FROM dim_tariff ORDER BY 3;

-- Here only the rows tell: each key's periods follow one another.
CREATE TABLE posts (id serial PRIMARY KEY, employee_id int, title text, start_date date, end_date date);
INSERT INTO posts (employee_id, title, start_date, end_date)
VALUES (1, 'clerk', '2020-01-01', '2020-12-31'), (1, 'chief', '2021-01-01', NULL), (2, 'clerk', '2020-01-01', NULL);
SELECT scd_suggest('posts', 'dim_posts') AS script \gset
:script
SELECT employee_id, title, valid_from, valid_to FROM dim_posts ORDER BY 1, 3;
SELECT scd_suggest('posts') AS script \gset
:script
SELECT business_key, valid_from, valid_to, inclusive_end FROM scd_dimensions WHERE dimension = 'posts'::regclass;

-- As a file brings them.
CREATE TABLE vat AS SELECT * FROM (VALUES ('DE', '16', '2020-07-01', '2020-12-31'), ('DE', '19', '2021-01-01', ''))
    v(country_code, rate, effective_from, effective_to);
SELECT scd_suggest('vat', 'dim_vat') AS script \gset
:script
SELECT country_code, rate, valid_from, valid_to FROM dim_vat ORDER BY 3;

-- A contract's dates stay attributes.
CREATE TABLE leases (id int PRIMARY KEY, tenant_id int, start_date date, end_date date);
INSERT INTO leases VALUES (1, 1, '2020-01-01', '2022-01-01'), (2, 1, '2021-01-01', NULL);
SELECT line FROM regexp_split_to_table(scd_suggest('leases'), '\n') line WHERE line ~ 'end_date';

DROP TABLE vat, dim_vat, tariff, dim_tariff, posts, dim_posts, leases;
