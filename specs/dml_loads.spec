# Plain DML beside a load.

setup
{
	CREATE TABLE d (k int, n int, w int);
	CREATE PROCEDURE set_up(chosen text) LANGUAGE plpgsql AS $$ BEGIN
		PERFORM scd_register('d', ARRAY['k'], type2 => ARRAY['n'], guard => chosen), scd_enable_triggers('d');
		INSERT INTO d (k, n, w) VALUES (1, 0, 0);
	END $$;
}
teardown { DROP TABLE d; DROP PROCEDURE set_up; }

session writer
step w_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step w_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step w_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step w_update { UPDATE d SET n = n + 1 WHERE k = 1; }
step w_commit { COMMIT; }
step w_when { SELECT valid_from > now() AS after_snapshot FROM d WHERE is_current; }

session loader
setup { SET client_min_messages = warning; }
step l_load { BEGIN; CALL scd_merge('d', query => 'SELECT 1 k, 10 n, 0 w', mode => 'snapshot'); }
step l_ahead { BEGIN; CALL scd_merge('d', query => 'SELECT k, n, w FROM d WHERE is_current', mode => 'snapshot', as_of => now() + '55 s'); }
step l_commit { COMMIT; }
step l_rollback { ROLLBACK; }

session owner
setup { SET client_min_messages = warning; }
step exclusion { CALL set_up('exclusion'); }
step by_trigger { CALL set_up('trigger'); }
step show { SELECT string_agg(format('%s:%s/%s%s', k, n, w, CASE WHEN is_current THEN ' open' END), ', ' ORDER BY k, valid_from) AS versions FROM d; }

# The update goes on from the loaded version, or fails so that it can be retried.
permutation exclusion w_rc l_load w_update l_commit w_commit show
permutation exclusion w_ser l_load w_update l_commit w_commit show
permutation by_trigger w_rc l_load w_update l_commit w_commit show
permutation by_trigger w_rr l_load w_update l_commit w_commit show

# The load waits, and goes on from the updated version.
permutation exclusion w_rc w_update l_load w_commit l_commit show
permutation exclusion w_ser w_update l_load w_commit l_commit show
permutation by_trigger w_rc w_update l_load w_commit l_commit show
permutation by_trigger w_rr w_update l_load w_commit l_commit show

# A snapshot that changes no row still dates the next update, also in a session that has written before.
permutation by_trigger w_update l_ahead w_update l_commit w_when
permutation by_trigger w_update l_ahead w_update l_rollback w_when
