# Writers of a tracked table, at each isolation level. The one that writes last has the older transaction.

setup
{
	CREATE TABLE live (k int PRIMARY KEY, n int);
	INSERT INTO live VALUES (1, 0), (2, 0);
	SET client_min_messages = warning;
	DO $$ BEGIN PERFORM scd_track('live', 'h'); END $$;
}
teardown { DROP TABLE live, h; }

session a
setup { SET client_min_messages = warning; }
step a_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step a_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_update { UPDATE live SET n = n + 1 WHERE k = 1; }
step a_delete { DELETE FROM live WHERE k = 1; }
step a_insert { INSERT INTO live VALUES (3, 1); }
step a_insert_more { INSERT INTO live VALUES (5, 1); UPDATE live SET n = 2 WHERE ctid = '(0,1)'; }
step a_load { CALL scd_merge('h', query => $$SELECT 1 k, 9 n, timestamptz '1960-01-01' t$$, effective => 't'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rc { BEGIN ISOLATION LEVEL READ COMMITTED; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT; }
step b_update { UPDATE live SET n = n + 1 WHERE k = 1; }
step b_revive { INSERT INTO live VALUES (1, 5); }
step b_others { INSERT INTO live VALUES (4, 1); DELETE FROM live WHERE ctid = '(0,2)'; }
step b_commit { COMMIT; }

session owner
step deferred { ALTER TABLE live DROP CONSTRAINT live_pkey, ADD PRIMARY KEY (k) DEFERRABLE INITIALLY DEFERRED; }
step show
{
	SELECT string_agg(format('%s:%s%s', k, n, CASE WHEN is_current THEN ' open' END), ', ' ORDER BY k, valid_from) AS versions,
		   (SELECT count(*) FROM scd_check('h') WHERE severity <> 'info') AS problems FROM h;
}

# The second writer of a key follows the first, or fails as it would without a history.
permutation b_rc a_rc a_update b_update a_commit b_commit show
permutation b_rr a_rc a_update b_update a_commit b_commit show

# A key comes back after a deletion that the snapshot does not show.
permutation b_rr a_rc a_delete b_revive a_commit b_commit show
permutation b_ser a_ser a_delete b_revive a_commit b_commit show

# Writers of different keys neither wait nor conflict.
permutation b_ser a_ser a_insert b_others a_insert_more a_commit b_commit show

# A commit waits for a load of the past, and goes on from a row that its snapshot does not show.
permutation b_rr a_rc a_load b_update b_commit a_commit show

# Under a deferred key the second row waits only at commit, whoever comes first.
permutation deferred b_rc a_rc b_revive a_delete b_commit a_commit show
permutation deferred b_rr a_rc a_delete b_revive a_commit b_commit show
permutation deferred b_rc a_rc a_delete b_revive b_commit a_rollback show
