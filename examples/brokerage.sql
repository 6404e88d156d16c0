-- A brokerage's warehouse: customers, accounts that follow them, and trades that change status.
-- Every table is loaded by a flow from a log of changes, in which rows may come late.
--
-- psql -X -f examples/brokerage.sql, in an empty database
\set ON_ERROR_STOP on
SET client_min_messages = warning;
SET timezone = 'UTC';
CREATE EXTENSION scd;

CREATE TABLE customer_log (n serial PRIMARY KEY, customer_id int, name text, tier text, changed_at date);
CREATE TABLE account_log (n serial PRIMARY KEY, account_id int, customer_id int, broker text, changed_at date);
CREATE TABLE trade_log (n serial PRIMARY KEY, trade_id int, account_id int, placed_on date, status text, amount int,
                        changed_at date, is_void boolean DEFAULT false);

CREATE TABLE dim_customer (customer_id int, name text, tier text);
SELECT scd_register('dim_customer', '{customer_id}');

-- An account gets a new version whenever its customer does.
CREATE TABLE dim_account (account_id int, customer_id int, broker text, customer_key bigint, tier text);
SELECT scd_register('dim_account', '{account_id}');
SELECT scd_link('dim_account', 'customer_key', 'dim_customer', '{customer_id}', copy => '{"tier": "tier"}');

-- A trade has a key and one row. It takes its customer from the account's version.
CREATE TABLE trade (trade_id int, account_id int, placed_on date, status text, amount int, account_key bigint, customer_key bigint);
SELECT scd_register('trade', '{trade_id}', scd_type => 1);
SELECT scd_link('trade', 'account_key', 'dim_account', '{account_id}', at => 'placed_on', copy => '{"customer_key": "customer_key"}');

SELECT scd_create_flow('customers', 'dim_customer', 'customer_log', '{"effective": "changed_at"}', checkpoint => 'n');
SELECT scd_create_flow('accounts', 'dim_account', 'account_log', '{"effective": "changed_at"}', checkpoint => 'n');
SELECT scd_create_flow('trades', 'trade', 'trade_log', '{"effective": "changed_at", "delete_when": "is_void"}', checkpoint => 'n');

CREATE VIEW report AS
    SELECT trade_id, status, broker, name, c.tier
    FROM trade t LEFT JOIN dim_account a ON a.scd_key = t.account_key LEFT JOIN dim_customer c ON c.scd_key = t.customer_key
    ORDER BY trade_id;

-- The first batch. Trade 3 comes before its account.
INSERT INTO customer_log VALUES (DEFAULT, 1, 'Acme', 'basic', '2024-01-01'), (DEFAULT, 2, 'Globex', 'basic', '2024-01-01');
INSERT INTO account_log VALUES (DEFAULT, 10, 1, 'north desk', '2024-01-05');
INSERT INTO trade_log VALUES (DEFAULT, 1, 10, '2024-02-01', 'completed', 500, '2024-02-03'),
                             (DEFAULT, 2, 10, '2024-04-01', 'pending', 700, '2024-04-01'),
                             (DEFAULT, 3, 20, '2024-04-02', 'pending', 900, '2024-04-02'),
                             (DEFAULT, 4, 10, '2024-04-03', 'pending', 100, '2024-04-03');
CALL scd_run();
TABLE report;

-- The second batch: Acme was promoted in March, and its account changed desks before that. Trade 2 completes,
-- trade 4 is void, and an old status of trade 1 changes nothing.
INSERT INTO customer_log VALUES (DEFAULT, 1, 'Acme', 'gold', '2024-03-01');
INSERT INTO account_log VALUES (DEFAULT, 10, 1, 'west desk', '2024-02-15'), (DEFAULT, 20, 2, 'north desk', '2024-03-20');
INSERT INTO trade_log VALUES (DEFAULT, 2, 10, '2024-04-01', 'completed', 700, '2024-04-04', false),
                             (DEFAULT, 1, 10, '2024-02-01', 'pending', 500, '2024-02-01', false),
                             (DEFAULT, 4, 10, '2024-04-03', 'pending', 100, '2024-04-05', true);
CALL scd_run();
TABLE report;

-- The promotion was in May. One correction moves the account's boundary, and the trade with it.
CALL scd_correct('dim_customer', '{"customer_id": 1}', '{"tier": "basic"}', '2024-03-01', '2024-05-01');
SELECT broker, tier, valid_from::date FROM dim_account WHERE account_id = 10 ORDER BY valid_from;
TABLE report;
