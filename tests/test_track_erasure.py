"""People change their keys at random. An erasure takes all of one's versions, and no other's."""

import itertools
import json
import random

import pytest

KEYS = range(6)
VERSIONS = "SELECT k, person, v, valid_from, valid_to FROM {} ORDER BY k, valid_from"


def live_on(db, rng, last_keys, people):
    """One transaction. It inserts or deletes, since a history takes the two for an update."""
    holders = dict(db.rows("SELECT k, person FROM a"))
    statements = []
    if rng.random() < 0.3 and holders:
        statements.append(f"DELETE FROM a WHERE person = {holders.pop(rng.choice([*holders]))}")
    may_insert = not statements
    for _ in range(rng.randint(1, 4)):
        free = [key for key in KEYS if key not in holders]
        choice = rng.random()
        if choice < 0.3 and free and may_insert:
            key = rng.choice(free)
            holders[key] = next(people)
            statements.append(f"INSERT INTO a VALUES ({key}, {holders[key]}, 0)")
        elif choice < 0.5:
            statements.append(f"UPDATE a SET v = v + 1 WHERE k = {rng.choice(KEYS)}")
        elif choice < 0.6:
            statements += ["SAVEPOINT s", "UPDATE a SET k = 5 - k", "SET CONSTRAINTS ALL IMMEDIATE",
                           "ROLLBACK TO s"]
        else:
            ring = rng.sample(KEYS, rng.randint(2, 4))
            moves = dict(zip(ring, ring[1:] + ring[:1]))
            holders = {moves.get(key, key): person for key, person in holders.items()}
            cases = " ".join(f"WHEN {old} THEN {new}" for old, new in moves.items())
            statements.append(f"UPDATE a SET k = CASE k {cases} END WHERE k IN {tuple(ring)}")
    db.run("BEGIN; " + "; ".join(statements) + "; COMMIT")
    last_keys.update({person: key for key, person in holders.items()})


@pytest.mark.parametrize("seed", range(2))
def test_erasure_takes_exactly_a_keys_rows(db, seed):
    rng, last_keys, people = random.Random(seed), {}, itertools.count()
    db.run("CREATE TABLE a (k int PRIMARY KEY DEFERRABLE, person int, v int);"
           "SELECT scd_track('a')")

    def states():
        revisions = db.rows("SELECT revision FROM a_history_scd_log WHERE revision >= 0"
                            " ORDER BY 1 LIMIT 20")
        return [db.rows(VERSIONS.format(source)) for source in ["a_history", *(
            f"scd_at_revision(NULL::a_history, {revision})" for (revision,) in revisions)]]

    for _ in range(25):
        live_on(db, rng, last_keys, people)
    db.run("DELETE FROM a")
    expected = states()
    while expected[0]:
        last_holders = {row[0]: row[1] for row in expected[0]}
        key = rng.choice([key for key, person in last_holders.items() if last_keys[person] == key])
        db.run("CALL scd_redact('a', %s, '{\"v\": -1}')", json.dumps({"k": key}))
        assert states()[:len(expected)] == [
            [(*row[:2], -1, *row[3:]) if last_keys[row[1]] == key else row for row in rows]
            for rows in expected]
        db.run("CALL scd_forget('a', %s)", json.dumps({"k": key}))
        expected = [[row for row in rows if last_keys[row[1]] != key] for rows in expected]
        assert states()[:len(expected)] == expected
        assert db.rows("SELECT * FROM scd_check('a_history') WHERE severity = 'error'") == []
    assert db.rows("SELECT lines FROM a_history_scd_changes WHERE lines <> ''") == []
