-- A dimension and its facts on a Citus cluster. Run it with scripts/demo --citus.
\set ECHO queries

CREATE TABLE dim_customer (customer_id bigint, region text);
SELECT scd_register('dim_customer', '{customer_id}'), scd_distribute('dim_customer', 'customer_id');

CREATE TABLE customers (customer_id bigint, region text);
CREATE TABLE orders (customer_id bigint, day date, amount numeric, customer_key bigint);
SELECT create_distributed_table(name, 'customer_id', colocate_with => 'dim_customer') FROM unnest('{customers,orders}'::regclass[]) name;
SELECT scd_link('orders', 'customer_key', 'dim_customer', '{customer_id}', at => 'day');

INSERT INTO customers SELECT n, 'north' FROM generate_series(1, 10000) n;
CALL scd_merge('dim_customer', 'customers', mode => 'snapshot', as_of => '2024-01-01');
CALL scd_load_facts('orders', query => $$SELECT customer_id, date '2024-03-01' AS day, 10 AS amount FROM customers$$);

-- A snapshot from before those orders arrives. Each shard compares its own part, and the orders follow.
UPDATE customers SET region = 'south' WHERE customer_id % 10 = 0;
CALL scd_merge('dim_customer', 'customers', mode => 'snapshot', as_of => '2024-02-01');

SELECT region, sum(amount) FROM orders o JOIN dim_customer d ON (d.customer_id, scd_key) = (o.customer_id, customer_key) GROUP BY 1 ORDER BY 1;
SELECT shardid, result AS versions FROM run_command_on_shards('dim_customer', 'SELECT count(*) FROM %s') ORDER BY 1;

-- One restore takes it back on every shard.
CALL scd_restore('dim_customer', 1);
SELECT revision, operation, inserted, closed, updated, deleted FROM scd_log('dim_customer');
