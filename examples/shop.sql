-- A small shop with a history: who changed what, an undo, and an order as it was.
-- Run it in an empty database: psql -X -f examples/shop.sql

\set ON_ERROR_STOP on
CREATE EXTENSION scd;
CREATE SCHEMA shop;
SELECT scd_track_schema('shop', exclude => '{*_token}', mask => '{password*}');

-- Each table gets its history as it is created.
CREATE TABLE shop.customer (id int PRIMARY KEY, name text, password text, api_token text);
CREATE TABLE shop.orders (id int PRIMARY KEY, customer int REFERENCES shop.customer, status text);
CREATE TABLE shop.order_line (
    id int PRIMARY KEY, order_id int REFERENCES shop.orders ON DELETE CASCADE, product text, quantity int);
CREATE INDEX ON shop.order_line (order_id);

BEGIN;
SET LOCAL scd.actor = 'web';
INSERT INTO shop.customer VALUES (1, 'Acme', 'not kept', 'not kept');
INSERT INTO shop.orders VALUES (10, 1, 'open');
INSERT INTO shop.order_line VALUES (1, 10, 'tea', 2), (2, 10, 'cups', 6);
COMMIT;
SELECT now() AS ordered \gset

-- Support deletes the wrong order, and its lines go with it.
BEGIN;
SET LOCAL scd.actor = 'support';
SET LOCAL scd.comment = 'duplicate order';
DELETE FROM shop.orders WHERE id = 10;
COMMIT;
SELECT live, business_key, change, comment FROM scd_activity(actor => 'support');

-- The lines as they were.
SELECT product, quantity FROM scd_as_of(NULL::shop.order_line, :'ordered') WHERE order_id = 10 ORDER BY id;

-- One call brings back the order and its lines.
SELECT DISTINCT transaction FROM scd_activity(actor => 'support') \gset
CALL scd_undo(:'transaction');
SELECT status, product, quantity FROM shop.orders o JOIN shop.order_line l ON order_id = o.id ORDER BY l.id;
