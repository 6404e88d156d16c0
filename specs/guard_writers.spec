# Both guards stop concurrent writers that edit periods directly, at each isolation level.

setup
{
	CREATE TABLE d (k int, n int);
	CREATE PROCEDURE set_up(chosen text) LANGUAGE plpgsql AS $$ BEGIN
		PERFORM scd_register('d', ARRAY['k'], is_current => NULL, guard => chosen);
		INSERT INTO d VALUES (1, 0, to_timestamp(1), to_timestamp(3));
	END $$;
	CREATE PROCEDURE win_or_lose(statement text) LANGUAGE plpgsql AS $$ BEGIN
		EXECUTE statement;
	EXCEPTION WHEN exclusion_violation THEN
	END $$;
}
teardown { DROP TABLE d; DROP PROCEDURE set_up, win_or_lose; }

session a
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_insert { INSERT INTO d VALUES (1, 1, to_timestamp(4), to_timestamp(7)); }
step a_extend { UPDATE d SET valid_to = to_timestamp(7); }
step a_commit { COMMIT; }
step a_abort { ROLLBACK; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_overlap { INSERT INTO d VALUES (1, 2, to_timestamp(6), to_timestamp(9)); }
step b_touch { INSERT INTO d VALUES (1, 2, to_timestamp(7), to_timestamp(9)); }
step b_race { CALL win_or_lose('INSERT INTO d VALUES (1, 2, to_timestamp(6), to_timestamp(9))'); }
step b_commit { COMMIT; }

session c
step c_insert { CALL win_or_lose('INSERT INTO d VALUES (1, 3, to_timestamp(5), to_timestamp(8))'); }
step c_extend { CALL win_or_lose('UPDATE d SET valid_to = to_timestamp(8), n = 3 WHERE n = 0'); }

session owner
setup { SET client_min_messages = warning; }
step exclusion { CALL set_up('exclusion'); }
step by_trigger { CALL set_up('trigger'); }
step winners { SELECT count(*) AS winners FROM d WHERE n > 0; }
step show { SELECT string_agg(format('[%s,%s)', extract(epoch FROM valid_from)::int, extract(epoch FROM valid_to)::int), ' ' ORDER BY valid_from) AS periods FROM d; }

# The second writer waits and fails.
permutation exclusion a_rc b_rc a_insert b_overlap a_commit b_commit show
permutation exclusion a_rr b_rr a_insert b_overlap a_commit b_commit show
permutation exclusion a_ser b_ser a_insert b_overlap a_commit b_commit show
permutation by_trigger a_rc b_rc a_insert b_overlap a_commit b_commit show
permutation by_trigger a_rr b_rr a_insert b_overlap a_commit b_commit show
permutation by_trigger a_ser b_ser a_insert b_overlap a_commit b_commit show

# It goes on if the first rolls back.
permutation exclusion a_rc b_rc a_insert b_overlap a_abort b_commit show
permutation exclusion a_ser b_ser a_insert b_overlap a_abort b_commit show
permutation by_trigger a_rc b_rc a_insert b_overlap a_abort b_commit show
permutation by_trigger a_rr b_rr a_insert b_overlap a_abort b_commit show

# Of two that wait, neither has stored its row, so they do not wait for each other. Either may win.
permutation exclusion a_rc a_insert b_race c_insert(b_race) a_abort winners
permutation by_trigger a_rc a_insert b_race c_insert(b_race) a_abort winners
permutation exclusion a_rc a_insert b_race c_extend(b_race) a_abort winners
permutation by_trigger a_rc a_insert b_race c_extend(b_race) a_abort winners

# A period that grows counts too.
permutation exclusion a_rc b_rc a_extend b_overlap a_commit b_commit show
permutation exclusion a_rr b_rr a_extend b_overlap a_commit b_commit show
permutation exclusion a_ser b_ser a_extend b_overlap a_commit b_commit show
permutation by_trigger a_rc b_rc a_extend b_overlap a_commit b_commit show
permutation by_trigger a_rr b_rr a_extend b_overlap a_commit b_commit show
permutation by_trigger a_ser b_ser a_extend b_overlap a_commit b_commit show

# Periods that only touch do not wait.
permutation exclusion a_rc b_rc a_insert b_touch a_commit b_commit show
permutation exclusion a_ser b_ser a_insert b_touch a_commit b_commit show
permutation by_trigger a_rc b_rc a_insert b_touch a_commit b_commit show
permutation by_trigger a_rr b_rr a_insert b_touch a_commit b_commit show
