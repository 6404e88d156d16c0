\set SHOW_CONTEXT never
SET datestyle = iso;
SET timezone = 'UTC';
CREATE SCHEMA corrections;
SET search_path = corrections, public;

CREATE TABLE d (k int, v varchar(5), w text, tags int[], twice int GENERATED ALWAYS AS (k * 2) STORED);
SELECT scd_register('d', '{k}', type2 => '{v}', type1 => '{w}', type1_scope => 'all', surrogate => 'deterministic',
                    time_zone => 'Asia/Tokyo');
CREATE VIEW shown AS SELECT k, v, w, tags, twice, valid_from::date, valid_to::date, scd_key = scd_surrogate(k, valid_from) AS keyed
    FROM d ORDER BY k, valid_from;
CREATE TABLE change (k int, v text, w text, at timestamptz);
INSERT INTO change VALUES (1, 'a', 'x', '2024-01-10'), (1, 'b', 'x', '2024-01-20'), (2, 'c', 'y', '2024-01-15');
SELECT inserted FROM scd_apply('d', 'change', effective => 'at');
CREATE TABLE f (buyer int, payer bigint, sold timestamptz,
                buyer_key bytea REFERENCES d (scd_key) ON DELETE CASCADE, payer_key bytea REFERENCES d (scd_key));
SELECT scd_link('f', 'buyer_key', 'd', '{buyer}', 'sold'), scd_link('f', 'payer_key', 'd', '{payer}', 'sold');
CALL scd_load_facts('f', query => $$SELECT 1 buyer, 1 payer, '2024-01-18'::timestamptz sold$$);
CREATE VIEW seen AS SELECT buyer, payer, b.v AS bought, p.v AS paid
    FROM f JOIN d b ON b.scd_key = buyer_key JOIN d p ON p.scd_key = payer_key;

-- Bad arguments.
CALL scd_correct(NULL, NULL, '{"v": "z"}');
CALL scd_correct('d', NULL, NULL);
CALL scd_correct('d', '{"k": 9}', '{"v": "z"}');
CALL scd_correct('d', '{"k": "x"}', '{"v": "z"}');
CALL scd_correct('d', '{"v": "a"}', '{"v": "z"}');
CALL scd_correct('d', '{"k": 1}', 'null');
CALL scd_correct('d', '{"k": 1}', '{}');
CALL scd_correct('d', '{"k": 1}', '{"nope": 1}');
CALL scd_correct('d', '{"k": 1}', '{"v": "y", "V": "z"}');
CALL scd_correct('d', '{"k": 1}', '{"v": "too long"}');
CALL scd_correct('d', '{"k": 1}', '{"k": 3}');
CALL scd_correct('d', '{"k": 1}', '{"valid_to": null}');
CALL scd_correct('d', '{"k": 1}', '{"twice": 1}');
CALL scd_correct('d', '{"k": 1}', '{"w": "z"}', '2024-01-12Z');
CALL scd_correct('d', '{"k": 1}', '{"v": "z"}', '2024-01-12Z', '2024-01-12Z');
CALL scd_rekey('d', '{"k": 1}', NULL);
CALL scd_rekey('d', '{"k": 1}', '{"k": "1"}');
CALL scd_rekey('d', '{"k": 1}', '{"k": 2}');
CALL scd_rewind('d', NULL);
BEGIN ISOLATION LEVEL REPEATABLE READ;
CALL scd_rewind('d', '2024-01-12Z');
ROLLBACK;

-- A start moves, and so a deterministic key. Facts follow before their foreign keys are checked.
CALL scd_correct('d', '{"K": "1"}', '{"v": "b"}', '2024-01-17Z', 'infinity');
TABLE seen;
CALL scd_correct('d', NULL, '{"tags": [1, 2]}');
CALL scd_rekey('d', '{"k": 1}', '{"k": 3}');
TABLE shown;
TABLE seen;
CALL scd_rekey('d', '{"k": 3}', '{"k": 2}', merge => true);
TABLE shown;
TABLE seen;
-- The log holds neither keys nor values.
SELECT operation, details -> 'arguments' AS arguments FROM scd_log('d') WHERE revision > 1;

-- What cannot be restated stops the correction.
CREATE TABLE unlinked (key bytea REFERENCES d (scd_key) ON DELETE CASCADE);
INSERT INTO unlinked SELECT scd_key FROM d WHERE v = 'c';
\set VERBOSITY sqlstate
CALL scd_rewind('d', '2024-01-15Z');
\set VERBOSITY default
DROP TABLE unlinked;
CALL scd_prune('d', marks_before => '2024-01-12Z');
CALL scd_rewind('d', '2024-01-11Z');

-- Loads that need order can start again from the time of a rewind.
SELECT inserted FROM scd_apply('d', query => $$SELECT 2 k, 'bad' v, 'y' w$$, as_of => '2024-02-02Z');
CALL scd_rewind('d', '2024-02-01Z');
SELECT inserted FROM scd_apply('d', query => $$SELECT 2 k, 'good' v, 'y' w$$, as_of => '2024-02-01Z');
SELECT inserted FROM scd_apply('d', query => $$SELECT 2 k, 'bad' v, 'y' w$$, as_of => '2024-02-03Z', mode => 'snapshot');
CALL scd_rewind('d', '2024-02-03Z', '{"k": 2}');
TABLE shown;
SELECT problem FROM scd_check('d') WHERE severity = 'error';

-- A late row does not pass its value on into a period that starts at a partial row.
CREATE TABLE fed (k int, a text, b text, born text);
SELECT scd_register('fed', '{k}', type0 => '{born}', grain => 'day');
CREATE PROCEDURE feed(day int, doc jsonb) LANGUAGE sql AS $$
    SELECT scd_apply('fed', query => format('SELECT %L::jsonb j, date ''2023-12-31'' + %s + time ''10:00'' t', doc, day),
                     json_column => 'j', effective => 't', missing_columns => 'keep') $$;
CALL feed(3, '{"k": 1, "a": "a", "b": "b", "born": "3rd"}');
CALL feed(6, '{"k": 1, "b": "B"}');
CALL scd_correct('fed', '{"k": 1}', '{"a": "right"}', '2024-01-06 15:00');
CALL feed(4, '{"k": 1, "a": "late"}');
-- A merge has the earliest type 0 value of the two.
CALL feed(1, '{"k": 2, "a": "a", "b": "b", "born": "1st"}');
CALL scd_rekey('fed', '{"k": 2}', '{"k": 1}', merge => true);
SELECT k, a, b, born, valid_from FROM fed ORDER BY valid_from;
CALL scd_correct('fed', '{"k": 1}', '{"born": "2nd"}');
SELECT DISTINCT born FROM fed;

-- Without history there are values and keys to correct, but no periods.
CREATE TABLE product (sku varchar(1) PRIMARY KEY, label text);
SELECT scd_register('product', '{sku}', scd_type => 1, surrogate => 'identity');
INSERT INTO product VALUES ('A', 'anvil'), ('B', 'bell'), ('C', 'cord');
CREATE TABLE sale (sku text REFERENCES product, product_key bigint);
SELECT scd_link('sale', 'product_key', 'product', '{sku}');
CALL scd_load_facts('sale', query => $$SELECT 'A' sku$$);
CALL scd_correct('product', '{"sku": "B"}', '{"label": "it''s a bell"}');
CALL scd_correct('product', '{"sku": "CC"}', NULL);
CALL scd_correct('product', '{"sku": "C"}', NULL);
CALL scd_rekey('product', '{"sku": "A"}', '{"sku": "D "}');
CALL scd_rekey('product', '{"sku": "A"}', '{"sku": "B"}', merge => true);
CALL scd_correct('product', '{"sku": "B"}', '{"label": "x"}', now());
CALL scd_rewind('product', now());
SELECT * FROM product FULL JOIN sale USING (sku);

-- East of the dimension's zone, a bare date is still that day, and can be open_end.
SET client_min_messages = warning;
CREATE TABLE daily (k int, v text, valid_from date, valid_to date);
INSERT INTO daily VALUES (1, 'a', '2020-01-01', '9999-12-31');
SELECT scd_register('daily', '{k}', open_end => '9999-12-31', inclusive_end => true);
SET timezone = 'Europe/Berlin';
CALL scd_correct('daily', '{"k": 1}', '{"v": "b"}', '2020-03-03', '9999-12-31');
CALL scd_rewind('daily', '2020-06-01');
SET timezone = 'America/New_York';
CALL scd_correct('daily', '{"k": 1}', '{"v": "c"}', '2020-04-04');
SELECT v, valid_from, valid_to FROM daily ORDER BY valid_from;

-- A version that fills a gap keeps its time within the grain, so that a row before it is outdated.
CREATE TABLE merged (k int, v text);
SELECT scd_register('merged', '{k}', grain => 'day');
CALL scd_merge('merged', effective => 't', delete_when => 'v IS NULL', query => $$SELECT k, v, t::timestamptz FROM (VALUES
    (1, 'a', '2020-01-05 15:00Z'), (2, NULL, '2020-01-05 09:00Z'), (2, 'b', '2020-01-07 15:00Z')) s(k, v, t)$$);
CALL scd_rekey('merged', '{"k": 1}', '{"k": 2}', merge => true);
CALL scd_merge('merged', effective => 't', query => $$SELECT 2 k, 'outdated' v, timestamptz '2020-01-05 12:00Z' t$$);
SELECT k, v FROM merged ORDER BY valid_from;

DROP SCHEMA corrections CASCADE;
