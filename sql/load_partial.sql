-- Partial rows, the grain, wide tiebreaks and backfill. tests/test_lives.py draws them in any order.
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/loading.psql

-- A row lacks "null" and a "/w" that is not there.
CREATE FUNCTION sparse(words text, VARIADIC arguments text[] = '{}') RETURNS text LANGUAGE sql AS $$
    SELECT apply(format($a$'d', query => %L, json_column => 'doc', effective => 't', missing_columns => 'keep', tiebreak => 'n',
                           delete_when => 'doc->>''v'' = ''gone'''$a$,
                        format('SELECT jsonb_strip_nulls(to_jsonb(p) - ''n'') AS doc, n FROM parse(%L) p', words))
                 || concat(', ' || nullif(array_to_string(arguments, ', '), ''))) || E'\n   -> ' || history()
$$;
\set both '$$type2 => ''{v,w}''$$'

-- A late row passes its values on, up to the next row that gives them. So does a deletion.
CALL fresh(:both);
SELECT sparse('a/p@1 b@5 c@7 c/r@9');
SELECT sparse('null/q@3');
SELECT sparse('gone@6');
SELECT sparse('a/p@1 b@5 c@7 c/r@9 null/q@3 gone@6');

-- Rows of one instant combine. They clash only in a column that both give.
CALL fresh(:both);
SELECT sparse('a@1');
SELECT sparse('null/p@1');
SELECT count(*) FROM d_scd_marks;
SELECT sparse('b@1');
SELECT sparse('b@2 c/p@2');
SELECT sparse('b@2#3 c/q@2#1');
SELECT sparse('d/r@2#2');
SELECT sparse('gone@2#2');

-- A loader who does not own the marks still leaves the detail of a partial row.
CALL fresh(:both);
CREATE ROLE regress_partial_loader;
GRANT SELECT, INSERT, UPDATE ON d TO regress_partial_loader;
SET ROLE regress_partial_loader;
SELECT sparse('a@1', 'dry_run => true');
SELECT sparse('a@1');
RESET ROLE;
SELECT key_1, day(at), tiebreak, detail FROM d_scd_marks;
SELECT count(*) FROM scd_check('d') WHERE severity = 'error';
UPDATE d_scd_marks SET detail = 'C';
SELECT sparse('b@1');

-- A type 0 column has the earliest value that was given.
CALL fresh($$type2 => '{v}', type0 => '{w}'$$);
SELECT sparse('a@1 b/late@5');
SELECT sparse('null/early@3');
SELECT sparse('c/later@4');

-- A snapshot that lacks the key gives no shared value, also beneath a later row of its day.
CALL fresh($$type1 => '{w}', type1_scope => 'all', grain => 'day'$$);
SELECT snapshot(5, '');
SELECT apply($$'d', query => 'SELECT 1 k, ''b'' v, day(5) + ''9h'' t', effective => 't', missing_columns => 'keep'$$);
SELECT sparse('a/p@3');

-- Each value must beat the one before it, whichever is loaded first.
CREATE FUNCTION misranked(type regtype, VARIADIC rising text[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    side text;
BEGIN
    CALL fresh();
    FOREACH side IN ARRAY '{true,false}'::text[] LOOP
        PERFORM scd_apply('d', effective => 't', tiebreak => 'n', query => format(
            $q$SELECT 2 * i + j k, high::text v, '' w, day(1) t, (%L::text[])[i + high::int]::%s n
               FROM generate_series(1, %s) i, generate_series(0, 1) j, LATERAL (SELECT (j = 1) = %s) pick(high)$q$,
            rising, type, cardinality(rising) - 1, side));
    END LOOP;
    RETURN count(*) FILTER (WHERE v <> 'true') FROM d;
END $$;
SELECT misranked('numeric', '-1e30', '-9223372036854775810', '-9223372036854775809', '-9223372036854775808.5', '-9223372036854775808',
                 '-1.5', '-1.25', '0', '0.05', '0.5', '9223372036854775807', '9223372036854775807.1', '9223372036854775808', '2e19', '1e30');
SELECT misranked('text', '-5', '9', ' 10 ', '10.5', '99999999999999999999999999999999998', '99999999999999999999999999999999999');
SELECT misranked('text', '0009', '000A', '0010', '01E5', '0999', '099F', '1000', 'FFFF');
SELECT misranked('bytea', '\x', '\x00', '\x0001', '\x01', '\xff');
SELECT misranked('timestamp', '-infinity', '1999-01-01', '2024-01-01', '2024-01-01 00:00:00.000001');
SELECT misranked('date', '1999-01-01', '2024-01-01');
SELECT apply($$'d', query => 'SELECT 1 k, 1 v, 1 w, ''NaN''::numeric n', tiebreak => 'n'$$);

-- The latest of a grain stands, keeps the row, and is no correction. The very same time still is one.
CALL fresh($$type1 => '{w}', grain => 'day'$$);
CREATE FUNCTION at_hour(words text, hour int) RETURNS text RETURN apply(format($$'d', effective => 't', query => %L$$,
    format($$SELECT k, v, w, t + interval '%sh' t FROM parse(%L)$$, hour, words))) || E'\n   -> ' || history();
SELECT at_hour('a@1 b@5', 9);
SELECT at_hour('c@5', 17);
SELECT at_hour('d@5', 12);
SELECT at_hour('d@5', 17);
SELECT snapshot(5, 'e');
SELECT at_hour('a@5', 18);

-- A first value fills the version that it falls in, all of it. Later ones are changes.
\set backfill '$$backfill => ''{w}''$$'
CALL fresh(:both);
SELECT load('a@1 a@5 2:a@1 3:a/p@1 3:b@2 4:a@1 4:a/p@3');
SELECT load('a/p@3 2:b/p@3 3:b/q@3 4:a/p@1', :backfill);
SELECT load('a/q@7 a@8', :backfill);
CALL fresh(:both);
SELECT load('a@1 a/p@2 a@3', :backfill);
SELECT load('a@1 a/p@2 a@3', :backfill);
SELECT load('a@1', $$backfill => '{k}'$$);

-- A type 0 column takes no backfill, but can be filled as the hint says.
CALL fresh($$type0 => '{w}'$$);
SELECT load('a@1 b@2');
SELECT load('b/p@3', :backfill);
SELECT scd_alter('d', type0 => '{}', type1_all => '{w}');
SELECT load('b/p@3');
SELECT scd_alter('d', type0 => '{w}', type1_all => '{}');
SELECT load('b/q@4');

-- Its first value comes after a prune too, and outlasts a merge with a key that has none.
CALL fresh($$type0 => '{w}'$$);
SELECT sparse('a@1 2:c@2 3:d/r@1');
CALL scd_prune('d', marks_before => day(3));
SELECT sparse('b/p@5 3:d/s@5');
CALL fresh($$type0 => '{w}'$$);
SELECT sparse('b/p@5 2:a@1');
CALL scd_rekey('d', '{"k": 2}', '{"k": 1}', merge => true);
SELECT history();

-- A late row does not pass a type 1 value on into a corrected period.
CALL fresh();
SELECT sparse('a/typo@1 b@5');
CALL scd_correct('d', '{"k": 1}', '{"w": "fixed"}', day(5));
SELECT sparse('null/typo@3');

-- A key that moves between scopes within a grain keeps what its row leaves out, whichever scope is first.
CREATE FUNCTION region(name text, words text, hour int) RETURNS text RETURN apply(format(
    $$'d', query => %L, mode => 'snapshot', as_of => %L, scope => %L, missing_columns => 'keep'$$,
    format('SELECT k, v FROM parse(%L)', words), day(3) + hour * interval '1h', jsonb_build_object('v', name)));
CALL fresh($$type2 => '{v,w}', grain => 'day'$$);
SELECT load('eu/p@1 2:eu@1');
BEGIN;
SELECT region('us', 'us', 9), region('eu', '2:eu', 10), history();
ROLLBACK;
SELECT region('eu', '2:eu', 10), region('us', 'us', 9), history();

-- An unchanged row of a snapshot completes another scope's partial one of its time, which then takes no late values.
CALL fresh(:both);
SELECT sparse('a/p@1');
SELECT apply($$'d', query => 'SELECT k, v FROM parse(''a'')', mode => 'snapshot', as_of => day(5), scope => '{"k": 1}', missing_columns => 'keep'$$);
SELECT snapshot(5, 'a/p');
SELECT sparse('null/q@3');

-- The time of a list does not make its partial rows whole, be they changes or not. A whole row of that time does.
CALL fresh(:both);
SELECT sparse('a/p@1 2:a/p@1 3:a/p@1');
SELECT sparse('b@5', $$complete_by => '{k}'$$);
SELECT apply($$'d', query => 'SELECT k, v FROM parse(''2:a 3:a'')', complete_by => '{k}', as_of => day(5), missing_columns => 'keep'$$);
SET scd.shortcuts = on;
SELECT load('3:a/p', $$complete_by => '{k}', as_of => day(5)$$);
RESET scd.shortcuts;
SELECT sparse('null/q@3 2:null/q@3 3:null/q@3');

-- A key that a list lacks is gone, also if it is new, and the next list of that grain has it.
CREATE TABLE listed (team int, k int, v text, w text);
SELECT scd_register('listed', '{team,k}', grain => 'day');
SELECT apply($$'listed', effective => 't', complete_by => '{team}', missing_columns => 'keep',
               query => 'SELECT 1 team, k, ''b'' v, day(5) + k * interval ''1h'' t FROM generate_series(1, 2) k'$$);
SELECT apply($$'listed', query => 'SELECT 1 team, 2 k, ''a'' v, ''p'' w', as_of => day(1)$$);
SELECT k, v, w, day(valid_from) FROM listed ORDER BY valid_from;

-- A whole snapshot counts before a partial row of its grain, although it comes later and changes no row.
CREATE TABLE daily (k int, v text, u text, z int);
SELECT scd_register('daily', '{k}', type0 => '{z}', grain => 'day');
CALL scd_merge('daily', query => $$SELECT 1 k, 'a' v$$, complete_by => '{k}', as_of => '2020-01-05 12:00', missing_columns => 'keep');
CALL scd_merge('daily', query => $$SELECT 1 k, 'a' v, NULL u, NULL::int z$$, mode => 'snapshot', as_of => '2020-01-05 06:00');
CALL scd_merge('daily', query => $$SELECT 1 k, 'late' u, date '2020-01-01' t$$, effective => 't', missing_columns => 'keep');
SELECT v, u FROM daily ORDER BY valid_from;

-- A truncation before a partial row of its grain gives no type 0 value.
TRUNCATE daily;
CALL scd_merge('daily', query => $$SELECT 1 k, timestamptz '2020-01-05 12:00Z' t$$, effective => 't', missing_columns => 'keep');
CALL scd_merge('daily', query => $$SELECT jsonb '{"op": "t", "source": {"ts_ms": 1578182400000, "lsn": 5}}' e$$,
               json_column => 'e', envelope => 'debezium', max_delete_fraction => 1);
CALL scd_merge('daily', query => $$SELECT 1 k, 'a' v, 'p' u, 7 z, date '2020-01-09' t$$, effective => 't');
SELECT v, z FROM daily ORDER BY valid_from;

SET client_min_messages = warning;
DROP SCHEMA loading CASCADE;
DROP ROLE regress_partial_loader;
