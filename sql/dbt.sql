-- The functions behind the dbt package, called as its macros call them. test_dbt.py runs real dbt.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET timezone = 'UTC';
SET client_min_messages = warning;
CREATE SCHEMA marts;
SET search_path = marts, public;

CREATE FUNCTION run(target text, now text, overrides jsonb = '{}') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    is_new boolean := to_regclass(target) IS NULL;
    c jsonb := jsonb_build_object(
        'strategy', 'timestamp', 'unique_key', '["id"]'::jsonb, 'updated_at', 'at', 'row_changed', 'snapshotted_data.dbt_valid_from < source_data.at',
        'scd_id', $id$concat(id, '|', at::date)$id$, 'hard_deletes', 'invalidate', 'now', format('%L::timestamp', now),
        'next_id', $id$concat(scd_id, '|', scd_time::date)$id$, 'dbt_valid_from', 'dbt_valid_from', 'dbt_valid_to', 'dbt_valid_to',
        'dbt_scd_id', 'dbt_scd_id', 'dbt_updated_at', 'dbt_updated_at', 'dbt_is_deleted', 'dbt_is_deleted') || overrides;
BEGIN
    IF is_new THEN
        EXECUTE format('CREATE TABLE %I AS SELECT *, %s AS dbt_scd_id, %s AS dbt_updated_at, %3$s AS dbt_valid_from, '
                       'nullif(%3$s, %3$s) AS dbt_valid_to %s FROM source', target, c->>'scd_id', c->>'updated_at',
                       CASE c->>'hard_deletes' WHEN 'new_record' THEN ', ''False'' AS dbt_is_deleted' END);
    END IF;
    RETURN (SELECT coalesce(inserted || ' inserted, ' || closed || ' closed', 'created')
            FROM scd_internal.dbt_snapshot(target, 'TABLE source', c, is_new));
END
$$;
CREATE TABLE source (id int, name varchar(5), note text, at timestamp);
INSERT INTO source VALUES (1, 'a', 'x', '2024-01-01'), (2, 'b', 'x', '2024-01-01'), (3, 'c', 'x', NULL);
\set checked '{"strategy": "check", "updated_at": "current_setting(''test.now'')::timestamp", "row_changed": "snapshotted_data.name <> source_data.name", "hard_deletes": "new_record", "scd_id": "id || ''|'' || current_setting(''test.now'')"}'
SET test.now = '2024-02-01';
SELECT run('timed', '2024-02-01'), run('checked', '2024-02-01', :'checked');
SELECT business_key, guard, audit, is_current, surrogate, marks_table FROM scd_dimensions WHERE dimension = 'timed'::regclass;

-- Only what the strategy sees is a change. A row that had no time gets one.
UPDATE source SET note = 'y';
UPDATE source SET at = '2024-02-02' WHERE id = 3;
DELETE FROM source WHERE id = 2;
SET test.now = '2024-02-03';
SELECT run('timed', '2024-02-03'), run('checked', '2024-02-03', :'checked');
SELECT run('timed', '2024-02-04'), run('checked', '2024-02-04', :'checked');

-- A key that returns with its old time starts at the run. A version from the future is closed after its start.
INSERT INTO source VALUES (2, 'b', 'z', '2024-01-01'), (4, 'd', 'x', '2030-01-01');
SET test.now = '2024-02-05';
SELECT run('timed', '2024-02-05'), run('checked', '2024-02-05', :'checked');
DELETE FROM source WHERE id = 4;
UPDATE source SET note = 'newer, but before that run', at = '2024-02-04' WHERE id = 2;
SELECT run('timed', '2024-02-06');
SELECT id, note, dbt_scd_id, dbt_updated_at::date, dbt_valid_from, dbt_valid_to FROM timed ORDER BY id, dbt_valid_from;
SELECT id, note, dbt_scd_id, dbt_valid_from::date, dbt_valid_to::date, dbt_is_deleted FROM checked ORDER BY id, dbt_valid_from;

-- An older row is passed over, unless the config asks for it.
UPDATE source SET name = 'old', at = '2023-06-01' WHERE id = 1;
SELECT run('timed', '2024-02-07'), run('timed', '2024-02-07', '{"scd": {"late": "splice"}}');
SELECT name, dbt_valid_from::date, dbt_valid_to::date FROM timed WHERE id = 1 ORDER BY 2;
UPDATE source SET name = 'fixed', at = '2024-01-01' WHERE id = 1;
SELECT run('timed', '2024-02-07', '{"scd": {"corrections": "apply"}}');
SELECT name FROM timed WHERE id = 1 AND dbt_valid_to IS NULL;

-- A repeated key: equal rows count once, rows at different times are versions, and others fail.
BEGIN;
INSERT INTO source VALUES (5, 'e', 'x', '2024-01-01'), (5, 'e', 'x', '2024-01-01'), (5, 'f', 'x', '2024-01-02');
SELECT run('timed', '2024-02-08'), run('fresh', '2024-02-08');
INSERT INTO source VALUES (6, 'e', 'x', '2024-01-01'), (6, 'f', 'x', '2024-01-01');
SELECT run('timed', '2024-02-08');
ROLLBACK;

-- An emptied source, and the limits.
BEGIN;
INSERT INTO source SELECT id, 'n', 'x', '2024-01-01' FROM generate_series(11, 50) id;
SELECT run('timed', '2024-02-08');
SAVEPOINT loaded;
UPDATE source SET at = '2024-02-09' WHERE id > 20;
SELECT run('timed', '2024-02-09', '{"scd": {"max_change_fraction": 0.5}}');
ROLLBACK TO loaded;
UPDATE source SET at = '2024-02-08', name = CASE id WHEN 11 THEN 'bad' END WHERE id BETWEEN 11 AND 25;
SELECT run('timed', '2024-02-09', '{"scd": {"max_change_fraction": 0.5, "reject_when": "name = ''bad''", "on_error": "reject"}}');
DELETE FROM source WHERE id > 30;
SAVEPOINT halved;
SELECT run('timed', '2024-02-09', '{"scd": {"max_delete_fraction": 0.2}}');
ROLLBACK TO halved;
SELECT run('timed', '2024-02-09');
DELETE FROM source;
SAVEPOINT emptied;
SELECT run('timed', '2024-02-10');
ROLLBACK TO emptied;
SELECT run('timed', '2024-02-10', '{"scd": {"max_delete_fraction": 1}}');
ROLLBACK;

-- A changed config is followed. An audit goes on through that.
SELECT run('timed', '2024-02-08', '{"dbt_valid_to_current": "date ''9999-12-31''", "unique_key": ["id", "name"], "hard_deletes": "ignore"}');
SELECT business_key, (SELECT count(*) FROM timed WHERE dbt_valid_to = '9999-12-31') FROM scd_dimensions WHERE dimension = 'timed'::regclass;
SELECT run('timed', '2024-02-08'), run('timed', '2024-02-08', '{"scd": {"audit": true, "guard": "exclusion"}}');
SELECT business_key, open_end, audit, guard FROM scd_dimensions WHERE dimension = 'timed'::regclass;
SELECT scd_revision('timed') AS audited \gset
CREATE TABLE as_audited AS TABLE timed;
SELECT run('timed', '2024-02-08', '{"dbt_valid_to_current": "''infinity''", "unique_key": ["id", "note"], "hard_deletes": "ignore"}');
SELECT business_key, open_end, audit FROM scd_dimensions WHERE dimension = 'timed'::regclass;
SELECT ARRAY(SELECT t::text FROM scd_at_revision(NULL::timed, :audited) t ORDER BY 1) = ARRAY(SELECT t::text FROM as_audited t ORDER BY 1);
SELECT run('timed', '2024-02-08');
SELECT run('timed', '2024-02-08', '{"scd": {"mode": "snapshot"}}');

-- Released, it is as dbt would have it. Damaged, it is reported, and repaired on request.
ALTER INDEX timed_scd_lookup RENAME TO timed_by_key;
SELECT scd_internal.dbt_release('timed');
SELECT (SELECT count(*) FROM pg_index WHERE indrelid = oid), relchecks, (SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid),
       (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND (attnotnull OR atthasdef))
FROM pg_class c WHERE oid = 'timed'::regclass;
INSERT INTO timed SELECT * FROM timed WHERE id = 1 AND dbt_valid_to IS NULL;
SELECT run('timed', '2024-02-08');
SELECT run('timed', '2024-02-08', '{"scd": {"repair": true}}');
SELECT count(*) FROM scd_rejects('timed');

-- With an expression as the key, a new spelling is the same entity.
\set lowered '{"unique_key": ["lower(name)"]}'
SELECT run('spelled', '2024-02-08', :'lowered');
UPDATE source SET name = 'B', at = '2024-03-01' WHERE id = 2;
SELECT run('spelled', '2024-03-02', :'lowered');
SELECT name, dbt_valid_from::date, dbt_valid_to::date FROM spelled WHERE id = 2 ORDER BY 2;

-- A bad row under a new spelling does not end the old one. Other bad rows are set aside.
BEGIN;
\set choosy '{"scd": {"on_error": "reject", "reject_when": "note = ''bad''"}}'
UPDATE source SET note = 'bad', at = '2024-03-03' WHERE id = 2;
SELECT run('spelled', '2024-03-04', :'lowered'::jsonb || :'choosy');
UPDATE source SET name = 'b' WHERE id = 2;
SELECT run('spelled', '2024-03-04', :'lowered'::jsonb || :'choosy');
ROLLBACK;

-- Key columns can be widened, and periods of other types are refused.
SELECT scd_internal.dbt_prepare_widening('spelled', '{"name": "varchar(9)"}');
SELECT scd_internal.is_registered('spelled');
SELECT run('spelled', '2024-03-02', :'lowered' || '{"scd": {"audit": true}}'::jsonb);
SELECT scd_internal.dbt_prepare_widening('spelled', '{"name": "varchar(9)"}');
SELECT scd_internal.is_registered('spelled');
SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'spelled'::regclass AND attname = 'name';
SELECT run('textual', '2024-03-02', '{"updated_at": "at::text"}');

-- Each case below starts from two keys in the snapshot "pair", and is rolled back.
DROP TABLE source;
CREATE TABLE source AS SELECT id, 'a' AS v, timestamp '2024-01-01' AS at FROM generate_series(1, 2) id;
SELECT run('pair', '2024-02-01');
\set versions 'SELECT id, v, dbt_scd_id, dbt_valid_from, dbt_valid_to FROM pair ORDER BY id, dbt_valid_from'

-- The source's columns may have names that a query of scd's could use too.
BEGIN;
ALTER TABLE source ADD is_moved int DEFAULT 1, ADD scd_id int DEFAULT 2, ADD scd_at int DEFAULT 3, ADD scd_start int DEFAULT 4,
    ADD scd_updated_at int DEFAULT 5, ADD scd_time int DEFAULT 6, ADD scd_place int DEFAULT 7, ADD scd_is_gone int DEFAULT 8;
SELECT run('named', '2024-02-01');
UPDATE source SET v = 'b', at = '2024-02-02';
DELETE FROM source WHERE id = 2;
SELECT run('named', '2024-02-03');
SELECT * FROM named ORDER BY id, dbt_valid_from;
ROLLBACK;

-- reject_when does not see deletions.
BEGIN;
SELECT run('recorded', '2024-02-01', '{"hard_deletes": "new_record"}');
DELETE FROM source WHERE id = 1;
INSERT INTO source VALUES (3, 'a', '2024-02-01');
\set picky '{"scd": {"on_error": "reject", "reject_when": "v = ''a'' -- a remark"}}'
SELECT run('pair', '2024-02-02', :'picky'), run('recorded', '2024-02-02', :'picky'::jsonb || '{"hard_deletes": "new_record"}');
:versions;
SELECT id, dbt_is_deleted FROM recorded WHERE dbt_valid_to IS NULL ORDER BY id;
SELECT data -> 'id' FROM scd_rejects('pair') UNION ALL SELECT data -> 'id' FROM scd_rejects('recorded');
ROLLBACK;

-- After a change of type, a key or a value that does not fit is a bad row.
\set lenient '{"scd": {"on_error": "reject"}}'
BEGIN;
ALTER TABLE source ALTER id TYPE numeric;
INSERT INTO source VALUES (1.4, 'other', '2024-02-02'), (1e10, 'large', '2024-02-02'), (3.0, 'whole', '2024-02-02');
DELETE FROM source WHERE id = 2;
SAVEPOINT retyped;
SELECT run('pair', '2024-02-03');
ROLLBACK TO retyped;
SELECT run('pair', '2024-02-03', :'lenient');
:versions;
SELECT reason FROM scd_rejects('pair') ORDER BY 1;
ROLLBACK;

-- Values are otherwise cast as dbt casts them, and the record of a deletion has the stored ones.
CREATE FUNCTION retyped(name text, stored_type text, stored text, given_type text, given text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    config jsonb := '{"hard_deletes": "new_record", "scd": {"on_error": "reject", "max_delete_fraction": 1}}';
    outcome text;
BEGIN
    DELETE FROM source WHERE id = 2;
    EXECUTE format('ALTER TABLE source ALTER %I TYPE %s USING %L', name, stored_type, stored);
    PERFORM run('retyped', '2024-02-01', config);
    EXECUTE format('ALTER TABLE source ALTER %I TYPE %s USING %L', name, given_type, given);
    IF name <> 'id' THEN
        UPDATE source SET id = 3;
    END IF;
    PERFORM run('retyped', '2024-02-02', config);
    EXECUTE format($q$SELECT concat('deleted ', max(%I::text) FILTER (WHERE dbt_is_deleted = 'True'), ', ',
                                    coalesce('new ' || max(%1$I::text) FILTER (WHERE dbt_is_deleted = 'False'), 'rejected'))
                      FROM retyped WHERE dbt_valid_to IS NULL$q$, name) INTO outcome;
    RAISE '%', outcome;
EXCEPTION WHEN raise_exception THEN
    RETURN SQLERRM;
END
$$;
SET timezone = 'Asia/Tokyo';
SET client_min_messages = error;
SELECT name, stored_type, given_type, retyped(name, stored_type, stored, given_type, given)
FROM (VALUES ('v', 'int', '1', 'bigint', '10000000000'), ('v', 'int', '1', 'numeric', '2.5'), ('v', 'int', '1', 'float8', '2.5'),
             ('v', 'int', '1', 'text', 'x'), ('v', 'text', 'x', 'int', '2'), ('v', 'numeric', '1.50', 'int', '2'),
             ('v', 'bigint', '9007199254740993', 'float8', '2.5'), ('v', 'timestamp', '2024-01-01', 'timestamptz', '2024-01-01 20:00Z'),
             ('v', 'date', '2024-01-01', 'timestamptz', '2024-01-01 20:00Z'), ('id', 'date', '2024-01-01', 'timestamp', '2024-01-01 20:00'),
             ('id', 'bigint', '9007199254740993', 'float8', '2.5'), ('id', 'real', '0.1', 'int', '16777217'), ('id', 'real', '0.1', 'int', '2'))
     cases(name, stored_type, stored, given_type, given);
SET client_min_messages = warning;
SET timezone = 'UTC';

-- A key that returns with several rows ends on the latest. A row that is late enough keeps its time.
BEGIN;
INSERT INTO source VALUES (3, 'a', '2024-01-01'), (4, 'a', '2024-01-01');
SELECT run('pair', '2024-02-01');
DELETE FROM source WHERE id < 4;
SELECT run('pair', '2024-02-02');
INSERT INTO source VALUES (1, 'c', '2024-02-02 12:00'), (1, 'b', '2024-01-05'), (2, 'c', '2024-01-06'), (2, 'b', '2024-01-05'),
                          (2, 'b', '2024-01-05'), (3, 'c', '2024-02-04'), (3, 'b', NULL);
SELECT run('pair', '2024-02-03');
SELECT run('pair', '2024-02-05');
:versions;
ROLLBACK;

-- A version that was given a later start is corrected in place, and is no correction of itself.
BEGIN;
DELETE FROM source WHERE id = 1;
SELECT run('pair', '2024-02-02');
INSERT INTO source VALUES (1, 'a', '2024-01-01');
SELECT run('pair', '2024-02-03');
SELECT run('pair', '2024-02-04', '{"scd": {"corrections": "error", "late": "error"}}');
UPDATE source SET v = 'fixed';
SELECT run('pair', '2024-02-05', '{"scd": {"corrections": "apply"}}');
:versions;
ROLLBACK;

-- A column that the source has lost keeps its value in a corrected version, and has its default in a new one.
BEGIN;
ALTER TABLE pair ADD note text DEFAULT 'kept';
ALTER TABLE pair ALTER note SET DEFAULT 'fresh';
UPDATE source SET v = 'b', at = CASE id WHEN 2 THEN '2024-02-02' ELSE at END;
SELECT run('pair', '2024-02-03', '{"scd": {"corrections": "apply"}}');
SELECT id, v, note FROM pair ORDER BY id, dbt_valid_from;
ROLLBACK;

-- A padded or empty key is a key of its own, as in dbt.
BEGIN;
UPDATE source SET v = id;
SELECT run('padded', '2024-02-01', '{"unique_key": ["v"]}');
INSERT INTO source VALUES (3, '1 ', '2024-01-01'), (4, '', '2024-01-01');
SELECT run('padded', '2024-02-02', '{"unique_key": ["v"]}');
ROLLBACK;

-- A row without a key may be that of a key which seems to be gone.
BEGIN;
INSERT INTO source VALUES (NULL, 'a', '2024-01-01');
SELECT run('pair', '2024-02-02', :'lenient');
DELETE FROM source WHERE id = 2;
SELECT run('pair', '2024-02-02', :'lenient');
ROLLBACK;

BEGIN;
ALTER TABLE source ADD scd_dbt_change text;
SELECT run('clashing', '2024-02-02');
ROLLBACK;

-- The check strategy, in whose first run dbt gives no condition. A type 1 column is overwritten, and nothing else is.
BEGIN;
SET LOCAL test.now = '2024-02-01';
ALTER TABLE source ADD name text DEFAULT 'n', ADD seen json DEFAULT '1';
SELECT :'checked'::jsonb || '{"scd": {"type1": ["seen"], "audit": true, "corrections": "error", "max_future": "1 day"}}' AS overwriting \gset
SELECT run('seen', '2024-02-01', :'overwriting'::jsonb || '{"row_changed": "( )"}');
SET LOCAL test.now = '2024-02-02';
UPDATE source SET seen = '2', v = 'unchecked', name = CASE id WHEN 2 THEN 'm' ELSE name END;
SELECT run('seen', '2024-02-02', :'overwriting');
SELECT id, v, name, seen, dbt_scd_id, dbt_updated_at::date, dbt_valid_to::date FROM seen ORDER BY id, dbt_valid_from;
-- It is refused to change a key that the source also gives as it is, with or without dropping such rows first.
SET LOCAL test.now = '2024-02-03';
SAVEPOINT single;
INSERT INTO source VALUES (1, 'a', NULL, 'other', '2');
SELECT run('seen', '2024-02-03', :'overwriting'::jsonb #- '{scd,corrections}');
ROLLBACK TO single;
INSERT INTO source VALUES (2, 'a', NULL, 'm', '3');
SELECT run('seen', '2024-02-03', :'overwriting');
ROLLBACK TO single;
-- Without type1, the column is left alone again. The audit goes on, until the config ends it.
UPDATE source SET seen = '4';
SELECT run('seen', '2024-02-03', :'checked');
SELECT type1, audit, (SELECT max(seen::text) FROM seen) FROM scd_dimensions WHERE dimension = 'seen'::regclass;
SELECT run('seen', '2024-02-03', :'checked'::jsonb || '{"scd": {"audit": false}}');
SELECT run('pair', '2024-02-03', '{"scd": {"type1": ["v"]}}');
ROLLBACK;

-- A checked value must fit its column, or it would never equal the stored one. Others are rounded.
BEGIN;
SET LOCAL test.now = '2024-02-01';
ALTER TABLE source ADD name numeric(3, 1) DEFAULT 1, ADD unchecked numeric(3, 1) DEFAULT 1;
SELECT run('scaled', '2024-02-01', :'checked');
SET LOCAL test.now = '2024-02-02';
ALTER TABLE source ALTER name TYPE numeric(4, 2) USING 1.5, ALTER unchecked TYPE numeric USING 1.26;
SELECT run('scaled', '2024-02-02', :'checked');
SELECT DISTINCT name, unchecked FROM scaled WHERE dbt_valid_to IS NULL;
SET LOCAL test.now = '2024-02-03';
UPDATE source SET name = 1.26 WHERE id = 1;
SELECT run('scaled', '2024-02-03', :'checked');
ROLLBACK;

-- A model is a native dimension, without the columns that only steer its loads.
CREATE TABLE events (id int, region text, email text, op text, at timestamptz);
INSERT INTO events VALUES (1, 'north', 'a@', 'U', '2024-01-01'), (1, 'north', 'b@', 'U', '2024-01-02'), (1, NULL, NULL, 'D', '2024-01-03');
CREATE TABLE native AS TABLE events LIMIT 0;
\set options '{"effective": "at", "delete_when": "op = ''D''", "type1": ["email"]}'
SELECT inserted FROM scd_internal.dbt_model('native', 'TABLE events', '["id"]', :'options', true);
SELECT * FROM native;
DELETE FROM events;
ALTER TABLE events ADD tier int;
SELECT inserted FROM scd_internal.dbt_model('native', 'TABLE events', '["id"]', :'options'::jsonb - 'type1', false);
SELECT type1, type2, side_schema FROM scd_dimensions WHERE dimension = 'native'::regclass;
SELECT inserted FROM scd_internal.dbt_model('native', 'TABLE events', '["id", "region"]', :'options', false);

-- A new table has the names that "rename" gives, even if two columns trade theirs.
CREATE TABLE feed AS SELECT 1 AS id, 'x' AS a, 'y' AS b, 'U' AS op, date '2024-01-01' AS day;
CREATE TABLE renamed AS TABLE feed LIMIT 0;
\set options '{"effective": "at", "delete_when": "op = ''D''", "rename": {"ID": "no", "a": "b", "b": "a", "op": "kind", "day": "at", "t": "tier"}}'
SELECT inserted FROM scd_internal.dbt_model('renamed', 'TABLE feed', '["no"]', :'options'::jsonb #- '{rename,t}', true);
SELECT to_jsonb(renamed) - '{valid_from,valid_to,is_current,scd_key}'::text[] FROM renamed;

-- New columns that the config names fill the version that is there. One of type 0, or that the query lacks too, is an error.
ALTER TABLE feed ADD t varchar(3) COLLATE "C" DEFAULT 'top', ADD size int DEFAULT 2, ADD born int DEFAULT 3, ADD zone int DEFAULT 4;
\set lists '{"type1": ["Tier"], "type2": ["a", "b", "size", "zone"], "derived": {"now_in": {"current": "zone"}}}'
SELECT inserted FROM scd_internal.dbt_model('renamed', 'TABLE feed', '["no"]', :'options'::jsonb || :'lists' || '{"type0": ["born"]}', false);
SELECT inserted, updated FROM scd_internal.dbt_model('renamed', 'TABLE feed', '["no"]', :'options'::jsonb || :'lists' || '{"new_columns": "ignore"}', false);
SELECT tier, size, zone, now_in FROM renamed;
SELECT type0, type1, type2, definition FROM scd_dimensions, scd_internal.columns(dimension) WHERE dimension = 'renamed'::regclass AND name = 'tier';
SELECT inserted FROM scd_internal.dbt_model('renamed', 'TABLE feed', '["no"]', :'options'::jsonb || :'lists' || '{"type1": ["typo"]}', false);

-- A derived column is not given up in passing.
ALTER TABLE feed DROP born;
SELECT inserted FROM scd_internal.dbt_model('renamed', 'TABLE feed', '["no"]', :'options', false);
ALTER TABLE renamed DROP now_in;
SELECT inserted FROM scd_internal.dbt_model('renamed', 'TABLE feed', '["no"]', :'options', false);

-- Events in an envelope need a table that has the key.
CREATE TABLE topic AS SELECT jsonb '{"op": "c", "source": {"ts_ms": 1709510400000, "lsn": 10}, "after": {"id": 1, "region": "north"}}' AS event;
CREATE TABLE streamed AS TABLE topic LIMIT 0;
\set options '{"json_column": "event", "envelope": "debezium"}'
SELECT inserted FROM scd_internal.dbt_model('streamed', 'TABLE topic', '["id"]', :'options', true);
DROP TABLE streamed;
CREATE TABLE streamed (id int);
SELECT inserted FROM scd_internal.dbt_model('streamed', 'TABLE topic', '["id"]', :'options'::jsonb || '{"rename": {"region": "area"}}', false);
SELECT id, area, valid_from FROM streamed;

-- A time that the source has come to give as text is read in the session's zone, and a stored one stays as it is.
DROP TABLE source;
CREATE TABLE source AS SELECT id, timestamptz '2024-01-02 03:30Z' AS seen, timestamp '2024-01-01' AS at FROM generate_series(1, 2) id;
SELECT run('zoned', '2024-02-01', '{"hard_deletes": "new_record"}');
ALTER TABLE source ALTER seen TYPE text USING '2024-01-02 09:00', ALTER at TYPE timestamp USING '2024-02-02';
DELETE FROM source WHERE id = 1;
BEGIN;
SET LOCAL timezone = 'Asia/Kolkata';
SET LOCAL datestyle = 'SQL, DMY';
SELECT run('zoned', '2024-02-03', '{"hard_deletes": "new_record"}');
COMMIT;
SELECT count(*), bool_and(seen = '2024-01-02 03:30Z') FROM zoned;
-- The order of day and month is never guessed.
UPDATE source SET seen = '25.03.2024', at = '2024-02-04';
SELECT run('zoned', '2024-02-05', '{"hard_deletes": "new_record"}');
SELECT seen FROM zoned WHERE id = 2 AND dbt_valid_to IS NULL;
UPDATE source SET seen = '04.03.2024', at = '2024-02-06';
SELECT run('zoned', '2024-02-07', '{"hard_deletes": "new_record"}');

DROP SCHEMA marts, marts_scd CASCADE;
