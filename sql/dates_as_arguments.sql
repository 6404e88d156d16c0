-- A date or timestamp in an argument is in the dimension's zone. A literal with a time of day follows the session.
\pset format unaligned
\pset tuples_only on
SET datestyle = 'ISO';
SET client_min_messages = warning;
CREATE SCHEMA arguments;
SET search_path = arguments, public;

-- One life, on each type of period, from a session east and one west of the dimension.
CREATE FUNCTION life(period text, session text) RETURNS SETOF text LANGUAGE plpgsql AS $life$
DECLARE
    versions text := format($$SELECT string_agg(v || ' ' || to_char(valid_from %s, 'MM-DD HH24'), ', ' ORDER BY valid_from) FROM d$$,
                            CASE period WHEN 'timestamptz' THEN $$AT TIME ZONE 'Europe/Berlin'$$ END);
    at text;
BEGIN
    PERFORM set_config('timezone', session, true);
    EXECUTE format('CREATE TABLE d (k int, v text, valid_from %s, valid_to %1$s)', period);
    PERFORM scd_register('d', '{k}', time_zone => 'Europe/Berlin', initial_from => '2000-01-01'), scd_create_views('d');
    EXECUTE $$CALL scd_merge('d', query => 'SELECT 1 k, ''a'' v', as_of => date '2024-02-28')$$;
    EXECUTE $$CALL scd_merge('d', query => 'SELECT 1 k, ''b'' v', as_of => '2024-02-29')$$;
    EXECUTE $$SELECT scd_apply('d', NULL, 'SELECT 1 k, ''c'' v', 'upsert', NULL, timestamp '2024-03-01')$$;
    CREATE TABLE s AS SELECT 1 k, 'd' v;
    PERFORM scd_create_flow('f', 'd', 's', '{"as_of": "2024-03-02"}');
    CALL scd_run('f');
    PERFORM scd_enable_triggers('d'), set_config('scd.effective_time', '2024-03-03', true);
    UPDATE d SET v = 'e' WHERE is_current;
    RETURN QUERY EXECUTE versions;
    FOREACH at IN ARRAY ARRAY[$$'2024-03-01'$$, $$'March 1, 2024'$$, $$date '2024-03-01'$$, $$timestamp '2024-03-01 00:00'$$,
                              $$timestamp '2024-03-01 23:59'$$, $$'2024-02-29 23:00Z'$$, $$timestamptz '2024-03-01 22:59Z'$$]
    LOOP
        RETURN QUERY EXECUTE format($$
            SELECT concat_ws(' ', %1$L, v) FROM (
                SELECT (SELECT v FROM scd_as_of(NULL::d, %1$s)) || (SELECT v FROM d_as_of(%1$s))
                       || (SELECT v FROM d WHERE scd_valid_at(valid_from, valid_to, %1$s))
                       || (SELECT v FROM scd_as_known(NULL::d, %1$s, 'infinity'))
                       || (SELECT changes #>> '{v,old}' FROM scd_diff('d', %1$s))
                       || (SELECT changes #>> '{v,new}' FROM scd_diff('d', '2024-02-28', %1$s))) answers(v)
            WHERE v IS DISTINCT FROM 'cccccc'$$, at);
    END LOOP;
    CALL scd_correct('d', '{"k": 1}', '{"v": "fixed"}', '2024-02-29', date '2024-03-01');
    CALL scd_rewind('d', '2024-03-03');
    CALL scd_prune('d', versions_before => '2024-02-29');
    PERFORM scd_reserve('d', '{"scd_key": -1, "k": -1, "v": "member"}');
    RETURN QUERY EXECUTE versions;
    DROP TABLE d, s;
END
$life$;
SELECT period, session, life(period, session)
FROM unnest('{timestamptz,timestamp,date}'::text[]) period, unnest('{Asia/Tokyo,America/Los_Angeles}'::text[]) session ORDER BY 1, 2;

-- What is a bare date, and how each kind of time is printed.
SET timezone = 'Asia/Tokyo';
SELECT written, written::scd_time, written::scd_time::text::scd_time
FROM unnest(ARRAY['2024-03-01', '20240301', ' 1 Mar 2024 ', '0044-03-15 BC', '2024-03-01 00:00', '20240301T000000', '2024-03-01Z',
                  '2024-03-01 +02', '2024-03-01 Europe/Paris', 'epoch', 'infinity', '-infinity']) written;
SELECT 'today'::scd_time::text = current_date::text, 'now'::scd_time::text::timestamptz = now();
SELECT timestamp '2024-03-01 09:30'::scd_time, timestamp '2024-03-01 09:30'::scd_time::text::scd_time, date 'infinity'::scd_time;
SELECT '2024-02-30'::scd_time;
SELECT ''::scd_time;

CREATE TABLE d (k int, v text);
SELECT scd_register('d', '{k}'), scd_create_views('d');
CALL scd_merge('d', effective => 't', query => $$
    SELECT k, v, t FROM generate_series(1, 1000) k, (VALUES ('feb', date '2024-02-01'), ('mar', '2024-03-01')) changes(v, t)$$);
ANALYZE d;

-- In Tokyo, March begins nine hours before it does in the dimension.
SELECT v FROM scd_as_of(NULL::d, '2024-03-01 00:00') WHERE k = 1;
SELECT v FROM scd_as_of(NULL::d, '2024-03-01') WHERE k = 1;
PREPARE untyped AS SELECT v FROM scd_as_of(NULL::d, $1) WHERE k = 1;
EXECUTE untyped('2024-03-01');
EXECUTE untyped('2024-03-01 08:59');
EXECUTE untyped(NULL);
CREATE VIEW march AS SELECT v FROM scd_as_of(NULL::d, '2024-03-01') WHERE k = 1;
SELECT substring(pg_get_viewdef('march') FROM 'scd_as_of\(.*?\)');

-- The times of revisions too.
SELECT scd_revision('d', (now() AT TIME ZONE 'UTC') + interval '1 minute');
\set VERBOSITY sqlstate
SELECT scd_revision('d', (now() AT TIME ZONE 'UTC') - interval '1 hour');
\set VERBOSITY default
SET timezone = 'America/Los_Angeles';
SELECT scd_revision('d', (now() AT TIME ZONE 'UTC') + interval '1 minute');
SELECT count(*) FROM scd_as_known(NULL::d, '2024-03-01', (now() AT TIME ZONE 'UTC') + interval '1 minute');
\set VERBOSITY sqlstate
SELECT scd_revision('d', (now() AT TIME ZONE 'UTC') - interval '1 hour');
SELECT count(*) FROM scd_as_known(NULL::d, '2024-03-01', (now() AT TIME ZONE 'UTC') - interval '1 hour');
\set VERBOSITY default

-- Joins by date are inlined, and use the index.
CREATE TABLE orders AS SELECT 1 k, date '2024-03-01' AS day;
ANALYZE orders;
EXPLAIN (COSTS OFF) SELECT v FROM orders o JOIN LATERAL scd_as_of(NULL::d, o.day) c USING (k);
EXPLAIN (COSTS OFF) SELECT v FROM orders o JOIN d_as_of(o.day) c USING (k);
EXPLAIN (COSTS OFF) SELECT v FROM orders o JOIN d USING (k) WHERE scd_valid_at(valid_from, valid_to, day);

-- scd_valid_at sees no table. Between zones it must be told, unless both sides have a zone or neither has.
CREATE TABLE tokyo (k int, valid_from date, valid_to date);
SELECT scd_register('tokyo', '{k}', time_zone => 'Asia/Tokyo');
INSERT INTO tokyo (k, valid_from) VALUES (1, '2024-03-01');
\set SHOW_CONTEXT never
SELECT v FROM d WHERE k = 1 AND scd_valid_at(valid_from, valid_to, '2024-03-01');
SELECT v FROM d WHERE k = 1 AND scd_valid_at(valid_from, valid_to, '2024-03-01', 'UTC');
SELECT v FROM d WHERE k = 1 AND scd_valid_at(valid_from, valid_to, '2024-03-01', 'Mars');
SELECT v FROM d WHERE k = 1 AND scd_valid_at(valid_from, valid_to, '2024-02-29 23:59Z');
SELECT scd_valid_at(valid_from, valid_to, '2024-03-01'), scd_valid_at(valid_from, valid_to, date '2024-02-29'),
       scd_valid_at(valid_from, valid_to, '2024-02-29 15:00Z', 'Asia/Tokyo'), scd_valid_at(valid_from, valid_to, NULL) FROM tokyo;

DROP SCHEMA arguments CASCADE;
