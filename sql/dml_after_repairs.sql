-- The time of plain DML after a restore, an erasure, a TRUNCATE or a prune.
\getenv tests PG_ABS_SRCDIR
\i :tests/sql/include/loading.psql
SET client_min_messages = warning;

CREATE FUNCTION on_day(n int, statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('scd.effective_time', day(n)::text, true);
    EXECUTE statement;
    PERFORM set_config('scd.effective_time', '', true);
    RETURN history();
EXCEPTION WHEN data_exception THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

CALL fresh($$type1 => '{w}', surrogate => 'none'$$);
SELECT load('a@1 a@5'), scd_enable_triggers('d');

-- A change that was undone leaves no instant behind, not even in its own transaction.
BEGIN;
SELECT on_day(20, $$UPDATE d SET v = 'b'$$);
CALL scd_restore('d', 1);
SELECT on_day(10, 'DELETE FROM d');
CALL scd_forget('d', '{"k": 1}');
SELECT on_day(8, $$INSERT INTO d (k, v) VALUES (1, 'c')$$);
SELECT scd_disable_triggers('d');
TRUNCATE d;
SELECT scd_enable_triggers('d');
SELECT on_day(2, $$INSERT INTO d (k, v) VALUES (1, 'e')$$), (SELECT count(*) FROM d_scd_marks);
ROLLBACK;

BEGIN;
SELECT set_config('scd.effective_time', (now() + interval '20 hours')::text, true) <> '';
UPDATE d SET v = 'b';
RESET scd.effective_time;
CALL scd_restore('d', 1);
UPDATE d SET v = 'c';
SELECT v, valid_from = now() FROM d WHERE is_current;
ROLLBACK;

-- The transaction can still amend the step that a restore leaves, or that a rollback brings back.
BEGIN;
SELECT on_day(10, $$UPDATE d SET v = 'b'$$);
SELECT scd_revision('d') AS tenth \gset
SELECT on_day(20, $$UPDATE d SET v = 'c'$$);
SAVEPOINT twentieth;
CALL scd_restore('d', :tenth);
SELECT on_day(10, $$UPDATE d SET v = 'e'$$);
ROLLBACK TO twentieth;
SELECT on_day(20, $$UPDATE d SET v = 'f'$$);
ROLLBACK;

-- With the mark of day 5 gone, nothing shows that day 3 is too early.
CALL scd_prune('d', marks_before => day(7));
SELECT on_day(3, $$UPDATE d SET v = 'b'$$);
SELECT on_day(3, 'DELETE FROM d');
SELECT on_day(9, $$INSERT INTO d (k, valid_from) VALUES (2, day(3))$$);
SELECT on_day(7, $$UPDATE d SET v = 'b'$$);

BEGIN;
SELECT now() + interval '1 microsecond' AS pruned \gset
CALL scd_prune('d', marks_before => :'pruned');
UPDATE d SET v = 'c';
SELECT v, valid_from = :'pruned' FROM d WHERE is_current;
COMMIT;

DROP SCHEMA loading CASCADE;
