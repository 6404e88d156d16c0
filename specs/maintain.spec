# Upkeep never makes an application's transaction fail as a deadlock.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE a (id int PRIMARY KEY, v int, note text);
	CREATE TABLE b (LIKE a INCLUDING ALL);
	INSERT INTO a VALUES (1, 0);
	INSERT INTO b VALUES (1, 0);
	DO $$ BEGIN
		PERFORM scd_track(live, options => jsonb_build_object('type1', ARRAY['note'])) FROM unnest(ARRAY['a', 'b']::regclass[]) live;
		PERFORM scd_alter(dimension, keep_marks => '90 days') FROM scd_dimensions;
	END $$;
}
# These changes leave marks that are old enough to prune.
setup { SET LOCAL scd.effective_time = '2020-01-01Z'; UPDATE a SET note = 'x'; UPDATE b SET note = 'x'; }
teardown { DROP TABLE a, b, a_history, b_history; }

session application
step begin { BEGIN; }
step write_a { UPDATE a SET v = v + 1; SET CONSTRAINTS ALL IMMEDIATE; }
step write_b { UPDATE b SET v = v + 1; SET CONSTRAINTS ALL IMMEDIATE; }
step lock_a { LOCK a; }
step alter_a { ALTER TABLE a ADD extra int; }
step commit { COMMIT; }

session upkeep
setup { SET lock_timeout = '5min'; }
step upkeep_begin { BEGIN; }
step maintain { CALL scd_maintain(); }
step upkeep_commit { COMMIT; }
step check_a { SELECT count(*) AS problems FROM scd_check('a_history'); }
step marks { SELECT (SELECT count(*) FROM a_history_scd_marks) AS of_a, (SELECT count(*) FROM b_history_scd_marks) AS of_b; }

# It has let go of a when it waits for b.
permutation marks begin write_b maintain write_a commit marks

# Within a transaction it cannot let go, and so does not wait.
permutation begin write_b upkeep_begin maintain(*) marks write_a upkeep_commit commit
permutation upkeep_begin maintain upkeep_commit marks

# scd_check locks the live table before the history, as a migration does.
permutation begin lock_a check_a alter_a commit
