-- Change events in envelopes, values that count as missing, and the limit on bad rows.
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
\pset tuples_only on
\pset format unaligned
\pset null -
\set SHOW_CONTEXT never
CREATE SCHEMA envelope_tests;
SET search_path = envelope_tests, public;

CREATE TABLE d (k int, v text, big text);
SELECT scd_register('d', '{k}', time_zone => 'Europe/Berlin');
CREATE VIEW history AS
    SELECT k, v, big, extract(epoch FROM valid_from)::float8 AS since, extract(epoch FROM valid_to)::float8 AS until
    FROM d ORDER BY k, valid_from;
CREATE TABLE landing (n serial PRIMARY KEY, doc jsonb);
CREATE FUNCTION event(op text, at int, lsn int, before jsonb = NULL, after jsonb = NULL) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('op', op, 'before', before, 'after', after, 'ts_ms', 99000,
                          'source', jsonb_build_object('schema', 'public', 'table', 't', 'ts_ms', at * 1000, 'lsn', lsn));
CREATE FUNCTION load(envelope text, docs jsonb[], options text = '', dimension text = 'd') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CALL scd_merge(%L, query => %L, json_column => ''doc'', envelope => %L %s)',
                   dimension, format('SELECT unnest(%L::jsonb[]) AS doc', docs), envelope, options);
END $$;
\set unchanged '"big": "__debezium_unavailable_value"'

-- What is about no row is passed over. A finer time counts.
SELECT load('debezium', ARRAY[
    NULL, 'null', '{"schema": null, "payload": null}', '{"status": "BEGIN", "id": "1:2"}', '{"ts_ms": 1}', event('m', 1, 1),
    jsonb_build_object('schema', '{}'::jsonb, 'payload', event('r', 1, 1, after => '{"k": 1, "v": "a", "big": "X"}')),
    jsonb_set(event('u', 2, 2, after => concat('{"k": 1, "v": "b", ', :'unchanged', '}')::jsonb), '{source,ts_us}', '2000500')]);
-- A changed key is a deletion and an insertion at one position, or an update with the old row.
SELECT load('debezium', ARRAY[
    event('c', 3, 3, after => concat('{"k": 2, "v": "b", ', :'unchanged', '}')::jsonb), event('d', 3, 3, '{"k": 1}'),
    event('u', 4, 4, '{"k": 2}', concat('{"k": 3, "v": "c", ', :'unchanged', '}')::jsonb)]);
SELECT load('debezium', ARRAY[event('c', 5, 5, after => concat('{"k": 4, "v": "d", ', :'unchanged', '}')::jsonb)]);
SELECT load('debezium', ARRAY[event('c', 5, 5, after => concat('{"k": 4, "v": "d", ', :'unchanged', '}')::jsonb)],
            ', missing_columns => ''null''');
TABLE history;

-- A truncation is refused unless the load allows for it. It also ends a key that arrives late.
SELECT load('debezium', ARRAY[event('t', 7, 7)]);
SELECT load('debezium', ARRAY[event('t', 7, 7), event('c', 7, 8, after => '{"k": 3, "v": "c", "big": "X"}')], ', max_delete_fraction => 1');
SELECT load('debezium', ARRAY[event('t', 7, 7), event('c', 6, 6, after => '{"k": 5, "v": "e", "big": null}')]);
SELECT * FROM history WHERE k > 2;
SELECT * FROM scd_check('d');
-- After a rewind of one key, the same event ends it again.
CALL scd_rewind('d', to_timestamp(7), '{"k": 4}');
SELECT load('debezium', ARRAY[event('t', 7, 7)]);
SELECT * FROM history WHERE k > 2;
-- A restore takes the truncation back.
CALL scd_restore('d', 4);
SELECT load('debezium', ARRAY[event('c', 6, 6, after => '{"k": 5, "v": "e", "big": null}')]);
SELECT * FROM history WHERE k > 2;
TRUNCATE d;

-- MySQL orders its events by file, position and row.
SELECT load('debezium', ARRAY(
    SELECT event('u', 1, NULL, after => jsonb_build_object('k', 1, 'v', v, 'big', NULL))
           || jsonb_build_object('source', jsonb_build_object('ts_ms', 1000, 'file', file, 'pos', pos, 'row', n))
    FROM (VALUES ('last', 'bin.000002', 10, 0), ('b', 'bin.000002', 9, 11), ('a', 'bin.000001', 99, 0)) v(v, file, pos, n)));
TABLE history;
TRUNCATE d;

-- Oracle's changes of one SCN go by their redo record, and SQL Server's by their place in the transaction.
SELECT load('debezium', ARRAY(
    SELECT event(op, 1, NULL, image, image) || jsonb_build_object('source', '{"ts_ms": 1000}' || place::jsonb)
    FROM (VALUES (1, 'd', NULL, '{"scn": "10", "rs_id": "0x0000a1.0002f4c2.0010", "ssn": 0}'),
                 (1, 'c', 'a', '{"scn": "10", "rs_id": "0x0000a1.0002f4c1.01a0", "ssn": 0}'),
                 (2, 'u', 'last', '{"scn": "10", "rs_id": "0x0000a1.0002f4c3.0010", "ssn": 10}'),
                 (2, 'u', 'b', '{"scn": "10", "rs_id": "0x0000a1.0002f4c3.0010", "ssn": 9}'),
                 (2, 'c', 'a', '{"scn": "9", "rs_id": "0x0000a2.0002f4c3.0010", "ssn": 0}'),
                 (3, 'u', 'last', '{"commit_lsn": "00000027:00000ac0:0007", "change_lsn": "00000027:00000758:0003", "event_serial_no": 2}'),
                 (3, 'c', 'a', '{"commit_lsn": "00000027:00000ab8:0005", "change_lsn": "00000027:00000ab8:0002", "event_serial_no": 1}')
    ) v(k, op, v, place), jsonb_build_object('k', k, 'v', v, 'big', NULL) image));
TABLE history;
TRUNCATE d;

-- The log outranks the clock, and the version that is overtaken keeps its row.
CREATE FUNCTION change(op text, at int, source jsonb, k int, v text) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('op', op, 'source', source || jsonb_build_object('ts_ms', at * 1000::bigint),
                          CASE op WHEN 'd' THEN 'before' ELSE 'after' END, jsonb_build_object('k', k, 'v', v, 'big', NULL));
SELECT load('debezium', ARRAY[change('c', 1, '{"lsn": 1}', 1, 'a'), change('u', 7, '{"lsn": 2}', 1, 'first')]);
SELECT scd_key AS overtaken FROM d WHERE is_current \gset
SELECT load('debezium', ARRAY[change('u', 5, '{"lsn": 3}', 1, 'second')]);
TABLE history;
SELECT v FROM d WHERE scd_key = :overtaken;
-- A day's difference is no skew. A tiebreak, or pruned marks, settle it.
SELECT load('debezium', ARRAY[change('u', 90000, '{"lsn": 1}', 1, 'new log')]);
CALL scd_merge('d', json_column => 'doc', envelope => 'debezium', tiebreak => 'n', query => $$
    SELECT 1 AS n, change('u', 90000, '{"lsn": 2}', 1, 'new log') AS doc UNION ALL SELECT 2, change('u', 89000, '{"lsn": 1}', 1, 'by offset')$$);
CALL scd_merge('d', json_column => 'doc', envelope => 'debezium', tiebreak => 'n', query => $$SELECT NULL::int AS n, event('t', 1, 1) AS doc$$);
TABLE history;
TRUNCATE d;
SELECT load('debezium', ARRAY[event('t', 1, 900)]);
SELECT load('debezium', ARRAY[change('c', 90000, '{"lsn": 1}', 1, 'new log')]);
CALL scd_prune('d', marks_before => to_timestamp(100));
SELECT load('debezium', ARRAY[change('c', 90000, '{"lsn": 1}', 1, 'new log')]);
TRUNCATE d;
-- Where positions are equal or missing, the clock decides, or else nothing does.
SELECT load('debezium', ARRAY[change('u', 2, '{"lsn": 1}', 1, 'b'), change('u', 2, '{}', 2, 'b')]);
SELECT load('debezium', ARRAY[change('u', 1, '{"lsn": 1}', 1, 'a'), change('u', 1, '{}', 2, 'a')]);
SELECT load('debezium', ARRAY[change('u', 2, '{}', 2, 'c')]);
SELECT load('debezium', ARRAY[change('u', 3, '{"lsn": 2}', 1, 'c'), change('u', 3, '{"lsn": 2}', 1, 'd')]);
TABLE history;
TRUNCATE d;
-- The mark of a busy instant stays small.
SELECT load('debezium', ARRAY(SELECT event('u', 1, n, jsonb_build_object('k', 1, 'v', n - 1, 'big', 'X'), jsonb_build_object('k', 1, 'v', n, 'big', 'X'))
                              FROM generate_series(2, 1000) n));
SELECT v, (SELECT length(detail) < 5000 FROM d_scd_marks) FROM d;
TRUNCATE d;
-- After a failover, MySQL's positions start afresh.
SELECT load('debezium', ARRAY[change('c', 1, '{"file": "bin.000900", "pos": 4, "server_id": 1}', 1, 'old server'),
                              change('r', 1, '{"file": "bin.000900", "pos": 4, "server_id": 0}', 2, 'old server')]);
SELECT load('debezium', ARRAY[change('u', 2, '{"file": "bin.000001", "pos": 4, "server_id": 2}', 1, 'new server'),
                              change('u', 9000, '{"file": "bin.000001", "pos": 9, "server_id": 2}', 2, 'new server')]);
TABLE history;
TRUNCATE d;

-- A read undoes no change: without a position; nor one that was logged before it, and committed after it.
SELECT load('debezium', ARRAY[
    change('r', 5, '{"snapshot": "incremental"}', 1, 'old'), change('u', 2, '{"lsn": 200}', 1, 'new'),
    change('r', 5, '{"snapshot": "incremental"}', 2, 'old'), change('d', 2, '{"lsn": 210}', 2, NULL),
    change('r', 5, '{"lsn": 100, "sequence": "[null,\"100\"]"}', 3, 'old'), change('r', 5, '{"lsn": 100, "sequence": "[null,\"100\"]"}', 4, 'old')]);
SELECT load('debezium', ARRAY[
    change('u', 4, '{"lsn": 90, "sequence": "[null,\"90\"]"}', 3, 'new'), change('u', 4, '{"lsn": 80, "sequence": "[\"110\",\"80\"]"}', 4, 'new')]);
TABLE history;
SELECT load('debezium', ARRAY[change('r', 90000, '{"snapshot": "incremental"}', 1, 'new')]);
SELECT load('debezium', ARRAY[change('r', 90000, '{"snapshot": "incremental"}', 3, 'missed')]);

-- A bad read fails its load, since the last read would end its key.
SELECT load('debezium', ARRAY[change('r', 9, '{"lsn": 300, "snapshot": "first"}', 1, 'new') || '{"after": {"k": 1}}'],
            ', mode => ''snapshot'', on_error => ''reject''');
-- The last read of a snapshot ends the keys that no read had, also in an earlier load.
SELECT load('debezium', ARRAY[change('r', 9, '{"lsn": 300, "snapshot": "first"}', 1, 'new')], ', mode => ''snapshot''');
SELECT load('debezium', ARRAY[change('r', 9, '{"lsn": 300, "snapshot": "last"}', 3, 'new'), change('r', 9, '{"lsn": 300}', NULL, 'bad')],
            ', mode => ''snapshot'', on_error => ''reject''');
SELECT load('debezium', ARRAY[change('r', 9, '{"lsn": 300, "snapshot": "last"}', 3, 'new')], ', mode => ''snapshot''');
TABLE history;
SELECT load('debezium', ARRAY(SELECT change('c', 10, '{"lsn": 400}', k, 'a') FROM generate_series(10, 29) k));
SELECT load('debezium', ARRAY[change('r', 11, '{"lsn": 500, "snapshot": "last"}', 3, 'new')], ', mode => ''snapshot''');
TRUNCATE d;

-- A read that was sent after a change which is later in the log is of a restored source, in either order of arrival.
CREATE FUNCTION sent(at int, event jsonb) RETURNS jsonb[] LANGUAGE sql RETURN ARRAY[event || jsonb_build_object('ts_ms', at * 1000)];
SELECT load('debezium', sent(11, change('c', 10, '{"lsn": 900}', 1, 'lost')));
SELECT load('debezium', sent(4001, change('r', 4000, '{"lsn": 500, "snapshot": "last"}', 1, 'restored')));
SELECT load('debezium', sent(4001, change('r', 4000, '{"snapshot": "incremental"}', 1, 'restored')));
SELECT load('debezium', sent(4001, change('r', 4000, '{"lsn": 500, "snapshot": "last"}', 2, 'restored')), ', mode => ''snapshot''');
SELECT load('debezium', sent(4001, change('r', 4000, '{"lsn": 500, "snapshot": "last"}', 2, 'restored')));
SELECT load('debezium', sent(11, change('u', 10, '{"lsn": 901}', 2, 'lost')));
-- So is a truncation that arrives later.
SELECT load('debezium', ARRAY[event('t', 3000, 400)], ', max_delete_fraction => 1');
-- A slow read was sent first.
SELECT load('debezium', sent(4002, change('u', 10, '{"lsn": 902}', 3, 'changed')));
SELECT load('debezium', sent(4001, change('r', 4000, '{"lsn": 500, "snapshot": "last"}', 3, 'slow')));
TABLE history;
CALL scd_prune('d', marks_before => to_timestamp(100));
SELECT load('debezium', sent(4001, change('r', 4000, '{"lsn": 500, "snapshot": "last"}', 1, 'restored')));
TABLE history;
TRUNCATE d;

-- The halves of a changed key may come in two loads. An event that is too late for the new key must come with them.
SELECT load('debezium', ARRAY[event('c', 1, 1, after => '{"k": 1, "v": "a", "big": "X"}'), event('d', 3, 3, '{"k": 1}')]);
SELECT load('debezium', ARRAY[event('c', 3, 3, after => concat('{"k": 2, "v": "a", ', :'unchanged', '}')::jsonb)]);
TABLE history;
SELECT load('debezium', ARRAY[event('u', 2, 2, after => '{"k": 1, "v": "a", "big": "Y"}')]);
SELECT load('debezium', ARRAY[event('u', 2, 2, after => '{"k": 1, "v": "a", "big": "Y"}'), event('d', 3, 3, '{"k": 1}'),
                              event('c', 3, 3, after => concat('{"k": 2, "v": "a", ', :'unchanged', '}')::jsonb)]);
TABLE history;
TRUNCATE d;

-- A row that passes through a key leaves it to the row that has it, also if the two are alike.
SELECT load('debezium', ARRAY[event('c', 1, 1, after => '{"k": 1, "v": "a", "big": "X"}'), event('c', 1, 2, after => '{"k": 2, "v": "b", "big": "X"}')]);
SELECT load('debezium', ARRAY[event('u', 2, 3, '{"k": 1, "v": "a", "big": "X"}', '{"k": 2, "v": "a", "big": "X"}')]);
SELECT load('debezium', ARRAY[event('u', 2, 4, '{"k": 2, "v": "a", "big": "X"}', '{"k": 3, "v": "b", "big": "X"}')]);
SELECT load('debezium', ARRAY[event('u', 3, 5, '{"k": 2, "v": "b", "big": "X"}', '{"k": 3, "v": "b", "big": "X"}'),
                              event('u', 3, 6, '{"k": 3, "v": "b", "big": "X"}', '{"k": 4, "v": "b", "big": "X"}')]);
TABLE history;
TRUNCATE d;

-- Debezium fills in a key that the replica identity lacks. A real 0 shows by its row, or by standing alone.
SELECT load('debezium', ARRAY(SELECT event('c', 1, k, after => jsonb_build_object('k', k, 'v', 'v' || k, 'big', NULL)) FROM unnest('{0,7}'::int[]) k));
SELECT load('debezium', ARRAY[event('d', 2, 10, '{"id": 2, "k": 0}')]);
SELECT load('debezium', ARRAY[event('d', 2, 10, '{"k": 0, "v": "v7", "big": null}')]);
SELECT load('debezium', ARRAY[event('u', 2, 10, '{"k": 0, "v": "v7", "big": null}', '{"k": 7, "v": "w", "big": null}')]);
SELECT load('debezium', ARRAY[event('d', 2, 10, '{"k": 0, "v": "v0", "big": null}')]);
SELECT load('debezium', ARRAY[event('d', 2, 10, '{"k": 0, "v": "v0", "big": null}'), event('c', 3, 11, after => '{"k": 0, "v": "a", "big": null}'),
                              event('d', 4, 12, '{"k": 0, "v": "", "big": null}')]);
TABLE history;
TRUNCATE d;

-- A schema says how to read each field, and what type its new column gets.
CREATE TABLE described (k int);
SELECT scd_register('described', '{k}');
CREATE TABLE samples (field text, type text, name text, more jsonb, value jsonb);
INSERT INTO samples VALUES
    ('k', 'int32', NULL, '{}', '1'), ('doc', 'string', NULL, '{}', '"named like the envelope"'), ('small', 'int8', NULL, '{}', '0'),
    ('price', 'bytes', 'org.apache.kafka.connect.data.Decimal', '{"parameters": {"scale": "2"}}', '"1234"'),
    ('wide', 'bytes', 'org.apache.kafka.connect.data.Decimal', '{"parameters": {"scale": "-1"}}', '"/wAAAAAAAAAAAA=="'),
    ('number', 'struct', 'io.debezium.data.VariableScaleDecimal', '{}', '{"scale": 3, "value": "BNI="}'),
    ('day', 'int32', 'io.debezium.time.Date', '{}', '19786'), ('last_day', 'int32', 'io.debezium.time.Date', '{}', '-2147472692'),
    ('days', 'array', NULL, '{"items": {"type": "int32", "name": "io.debezium.time.Date"}}', '[-1, null]'),
    ('milli', 'int64', 'io.debezium.time.Timestamp', '{}', '1709542800123'),
    ('micro', 'int64', 'io.debezium.time.MicroTimestamp', '{}', '-9223372036854775808'),
    ('nano', 'int64', 'io.debezium.time.NanoTimestamp', '{}', '9223372036854775807'),
    ('clock', 'int64', 'io.debezium.time.MicroTime', '{}', '3723000001'), ('took', 'int64', 'io.debezium.time.MicroDuration', '{}', '-90000000'),
    ('span', 'string', 'io.debezium.time.Interval', '{}', '"P1Y2M3DT4H5M6.78S"'),
    ('zoned', 'string', 'io.debezium.time.ZonedTimestamp', '{}', '"2024-03-04T09:00:00+02:00"'),
    ('iso', 'string', 'io.debezium.time.IsoDate', '{}', '"2024-03-04Z"'),
    ('parts', 'struct', 'io.debezium.time.StructuredZonedTimestamp', '{}',
     '{"year": 2024, "month": 3, "day": 4, "hour": 9, "minute": 0, "second": 1, "nanos": 5000, "offsetSeconds": -12600}'),
    ('ancient', 'struct', 'io.debezium.time.StructuredDate', '{}', '{"year": -43, "month": 3, "day": 15}'),
    ('length', 'struct', 'io.debezium.time.StructuredDuration', '{}', '{"years": 1, "days": -2, "seconds": 3, "nanos": 500000000}'),
    ('flags', 'bytes', 'io.debezium.data.Bits', '{"parameters": {"length": "10"}}', '"BQE="'), ('raw', 'bytes', NULL, '{}', '"AP8="'),
    ('raws', 'array', NULL, '{"items": {"type": "bytes"}}', '["AP8="]'),
    ('j', 'string', 'io.debezium.data.Json', '{}', '"{\"a\": 1}"'), ('ratio', 'double', NULL, '{}', '"NaN"'), ('map', 'map', NULL, '{}', '{"a": "b"}');
CREATE FUNCTION message(at int) RETURNS jsonb LANGUAGE sql RETURN (
    SELECT jsonb_build_object('payload', event('u', at, at, after => jsonb_object_agg(field, value)), 'schema', jsonb_build_object('fields', ARRAY[
        jsonb_build_object('field', 'after', 'fields', jsonb_agg(jsonb_build_object('field', field, 'type', type, 'name', name) || more))]))
    FROM samples);
SELECT load('debezium', ARRAY[message(1) -> 'payload'], ', new_columns => ''add''', 'described');
SELECT load('debezium', ARRAY[message(1)], ', new_columns => ''add''', 'described');
SELECT field, format_type(atttypid, atttypmod), to_jsonb(described) ->> field
FROM samples JOIN pg_attribute ON (attrelid, attname) = ('described'::regclass, field), described ORDER BY field COLLATE "C";
-- Any type that the source's value fits will do, and a load may have several schemas.
CREATE EXTENSION hstore;
CREATE TABLE fitted (k int, price text, day text, number bigint, clock interval, map hstore, j hstore, ratio numeric);
SELECT scd_register('fitted', '{k}');
UPDATE samples SET value = '{"scale": 0, "value": "AQ=="}' WHERE field = 'number';
CREATE TABLE messages AS SELECT message(1) AS doc;
UPDATE samples SET more = '{"parameters": {"scale": "4"}}' WHERE field = 'price';
UPDATE samples SET value = '{"__debezium_unavailable_value": "__debezium_unavailable_value"}' WHERE field = 'map';
UPDATE samples SET value = to_jsonb('{"q\"": "\\", "n": null}'::text) WHERE field = 'j';
UPDATE samples SET type = 'string', value = '"NEGATIVE_INFINITY"' WHERE field = 'ratio';
INSERT INTO messages VALUES (message(2));
SET client_min_messages = warning;
CALL scd_merge('fitted', 'messages', json_column => 'doc', envelope => 'debezium');
RESET client_min_messages;
SELECT price, day, number, clock, map, j, ratio FROM fitted ORDER BY valid_from;

-- Values arrive as they were in the table.
CREATE TABLE typed (k int, j jsonb, js jsonb[], b bytea, ids int[], day date, local timestamp, took interval, price numeric);
SELECT scd_register('typed', '{k}', time_zone => 'Europe/Berlin');
\set formats ', formats => ''{"day": "epoch_days", "local": "epoch_us", "took": "epoch_us"}'', missing_columns => ''null'''
SELECT load('debezium', ARRAY[
    event('c', 1, 1, after => '{"k": 1, "j": "{\"a\": 1}", "js": ["[1]", "\"s\""], "b": "AP8=", "ids": [7], "day": 19786,
                                "local": 1709542800000000, "took": 90000000, "price": "1.50"}'),
    event('u', 2, 2, after => jsonb_build_object(
        'k', 1, 'j', '__debezium_unavailable_value', 'js', '["__debezium_unavailable_value"]'::jsonb,
        'b', encode('__debezium_unavailable_value', 'base64'), 'local', 9223372036825200000,
        'ids', ARRAY(SELECT ascii(string_to_table('__debezium_unavailable_value', NULL)))))], :'formats', 'typed');
SELECT load('wal2json', ARRAY['{"action": "I", "timestamp": "2024-03-04 09:00:00+01", "lsn": "0/1A", "columns": [
    {"name": "k", "value": 2}, {"name": "j", "value": "\"s\""}, {"name": "b", "value": "00ff"}, {"name": "ids", "value": "{7}"}]}'::jsonb],
    ', missing_columns => ''null''', 'typed');
SELECT k, j, js, b, ids, day, local, took, price, valid_from FROM typed ORDER BY k, valid_from;
SELECT load('debezium', ARRAY[event('c', 1, 1, after => '{"k": 3, "took": 90000000}')], ', missing_columns => ''null''', 'typed');
SELECT load('debezium', ARRAY[event('c', 1, 1, after => '{"k": 3, "local": 1709510400000}')], ', missing_columns => ''null''', 'typed');
SELECT load('debezium', ARRAY[event('c', 1, 1, after => '{"k": 3, "price": "1234"}')], :'formats', 'typed');
SELECT load('debezium', ARRAY[event('c', 1, 1, after => '{"k": 3, "price": "1234"}')],
            ', formats => ''{"price": "decimal_point"}'', missing_columns => ''null''', 'typed');
SELECT price FROM typed WHERE k = 3;
-- wal2json writes NaN as null, unless it writes all numbers as strings.
CREATE FUNCTION priced(k jsonb, price jsonb) RETURNS jsonb LANGUAGE sql
RETURN '{"action": "I", "timestamp": "2024-03-04 09:00:00+01", "lsn": "0/1A"}' || jsonb_build_object('columns', ARRAY[
    '{"name": "k", "type": "integer"}' || jsonb_build_object('value', k), '{"name": "ids", "type": "numeric(8,2)[]", "value": null}',
    '{"name": "price", "type": "numeric(8,2)"}' || jsonb_build_object('value', price)]);
SELECT load('wal2json', ARRAY[priced('4', NULL)], ', missing_columns => ''null''', 'typed');
SELECT load('wal2json', ARRAY[priced('"5"', NULL), priced('"6"', '"NaN"')], ', missing_columns => ''null''', 'typed');
SELECT load('wal2json', ARRAY[priced('4', NULL), priced('"7"', '"NaN"')], ', formats => ''{"price": "decimal_point"}'', missing_columns => ''null''', 'typed');
SELECT k, price FROM typed WHERE k > 3 ORDER BY k;

-- What does not fit
SELECT load('debezium', ARRAY[event('t', 1, 1), jsonb_set(event('t', 1, 2), '{source,table}', '"other"')]);
SELECT load('debezium', ARRAY[event('d', 1, 1)]);
SELECT load('debezium', ARRAY['{"k": 1, "v": "flat"}'::jsonb]);
SELECT load('wal2json', ARRAY['{"action": "D", "identity": [{"name": "k", "value": 1}]}'::jsonb]);
SELECT load('wal2json', ARRAY['{"change": []}'::jsonb]);
SELECT load('avro', '{}');
SELECT load('wal2json', '{}', ', mode => ''snapshot''');
SELECT load('debezium', '{}', ', mode => ''snapshot'', tiebreak => ''n''');
SELECT load('debezium', ARRAY[event('c', 1, 1, after => '"{}"')]);
SELECT load('debezium', '{}', ', effective => ''at''');
CALL scd_merge('d', 'landing', envelope => 'debezium');

-- In a flow, with the other options of a load
SELECT scd_create_flow('stream', 'd', 'landing', checkpoint => 'n', options => $${
    "json_column": "doc", "envelope": "debezium", "rename": {"id": "k"}, "new_columns": "add",
    "missing_values": [null, "?"], "missing_columns": "keep", "on_error": "reject", "max_reject_fraction": 0.5,
    "delete_when": "doc->'after'->>'v' = 'deleted'"}$$);
INSERT INTO landing (doc) VALUES
    (event('c', 1, 1, after => '{"id": 1, "v": "a", "big": "X", "extra": 7}')), ('[]'),
    (event('u', 2, 2, after => '{"id": 1, "v": "?", "big": null, "extra": 8}')),
    (event('u', 3, 3, after => '{"id": 1, "v": "deleted"}'));
CALL scd_run('stream');
SELECT k, v, big, extra, valid_to FROM d ORDER BY valid_from;
INSERT INTO landing (doc) VALUES (event('d', 4, 4)), (event('d', 4, 5)), ('[]'), (NULL);
CALL scd_run('stream');

-- Columns of any type can have values that count as missing. A key cannot.
CREATE TABLE stock (k int, n int NOT NULL, note text);
SELECT scd_register('stock', '{k}');
\set rows 'query => $$SELECT -1 AS k, n, note, to_timestamp(at) AS at FROM (VALUES (5, ''a'', 1), (-1, ''b'', 2), (6, '' '', 3)) v(n, note, at)$$'
CALL scd_merge('stock', :rows, effective => 'at', missing_values => '{-1}');
CALL scd_merge('stock', :rows, effective => 'at', missing_values => '{-1}', missing_columns => 'null');
CALL scd_merge('stock', :rows, effective => 'at', missing_values => '{-1,NULL}', missing_columns => 'keep', trim_text => true);
SELECT k, n, note FROM stock ORDER BY valid_from;

-- The defaults of an inferred member are nothing to inherit.
CREATE TABLE guessed (k int, big text DEFAULT 'not known');
CREATE TABLE sale (k int, guessed_key bigint);
SELECT scd_register('guessed', '{k}'), scd_link('sale', 'guessed_key', 'guessed', '{k}', missing => 'infer');
CALL scd_load_facts('sale', query => 'SELECT 1 AS k');
SELECT load('debezium', ARRAY[event('d', 1, 1, '{"k": 1}'), event('c', 1, 1, after => concat('{"k": 2, ', :'unchanged', '}')::jsonb)],
            ', missing_columns => ''null''', 'guessed');
SELECT k, big FROM guessed WHERE k = 2;

SET client_min_messages = error;
DROP SCHEMA envelope_tests CASCADE;
