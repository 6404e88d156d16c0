"""Work that is interrupted happens whole or not at all, and can be retried.

The suite runs a few rounds; scripts/soak runs many.
"""

import math
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from random import Random

import pytest
from psycopg import OperationalError, errors

from workload import TrackedWorkload, Workload

ROUNDS = int(os.environ.get("SCD_FAULT_ROUNDS", 8))
SEED = int(os.environ.get("SCD_FAULT_SEED", 1))
FAULTS = ("kill", "cancel", "temp_file_limit")
WORKLOADS = (Workload, TrackedWorkload)
ATTEMPTS = 5


class Saboteur:
    """Each fault runs `sql`, strikes at `moment` (0 to 1), and says whether that was in time."""

    def __init__(self, cluster, workload):
        self.cluster = cluster
        self.workload = workload

    def kill(self, sql, moment):
        struck = self._interrupt(sql, moment, self.cluster.kill, OperationalError)
        self.cluster.start()
        self.workload.db = self.cluster.connect(self.workload.db.name)
        return struck

    def cancel(self, sql, moment):
        return self._interrupt(sql, moment, self.workload.db.conn.cancel, errors.QueryCanceled)

    def temp_file_limit(self, sql, moment):
        db = self.workload.db
        db.run(f"SET temp_file_limit = '{int(1024 * moment**2)}kB'")
        try:
            db.run(sql)
            return False
        except errors.ConfigurationLimitExceeded:
            return True
        finally:
            db.run("RESET temp_file_limit")

    def _interrupt(self, sql, moment, strike, expected_error):
        db = self.workload.db
        with db.conn.transaction(force_rollback=True):
            start = time.monotonic()
            db.run(sql)
            duration = time.monotonic() - start
        with ThreadPoolExecutor() as pool:
            running = pool.submit(db.run, sql)
            time.sleep(moment * duration)
            strike()
            try:
                running.result()
                return False
            except expected_error:
                return True


def survive(saboteur, fault, operation, moment):
    """Returns what became of the interrupted operation."""
    workload = saboteur.workload
    before = workload.state()
    struck = getattr(saboteur, fault)(operation.sql, moment)
    if struck and workload.state() == before:
        workload.check_soundness()
        outcome = "rolled back"
    else:
        workload.check_outcome(operation)
        outcome = "committed" if struck else "missed"
    workload.complete(operation, is_done=outcome != "rolled back")
    return outcome


def new_workload(kind, cluster, random, number):
    cluster.connect().run(f"CREATE DATABASE round_{number}")
    db = cluster.connect(f"round_{number}")
    db.run("CREATE EXTENSION scd")
    return kind(db, random, guard=random.choice(["exclusion", "trigger"]))


@pytest.mark.parametrize("kind", WORKLOADS)
def test_faults(cluster, kind):
    # So little memory that every sort spills to a temporary file.
    cluster.restart(work_mem="64kB")
    outcomes = Counter()
    share = math.ceil(ROUNDS * len(kind.WORK) / sum(len(each.WORK) for each in WORKLOADS))
    # The numbers of faults and of kinds of work share no divisor, so a database meets every pair.
    for number, fault, work in zip(range(share), cycle(FAULTS), cycle(kind.WORK)):
        if number % (len(FAULTS) * len(kind.WORK)) == 0:
            random = Random(f"{SEED}/{number}")
            saboteur = Saboteur(cluster, new_workload(kind, cluster, random, number))
        moment = random.random()
        for _ in range(ATTEMPTS):
            print(f"round {number + 1}: {fault} at {moment:.0%} of {work}", end=": ", flush=True)
            outcome = survive(saboteur, fault, getattr(saboteur.workload, work)(), moment)
            print(outcome)
            if outcome != "missed":
                break
            moment /= 2
        outcomes[outcome] += 1
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    assert outcomes["rolled back"], "no fault struck in time"
    assert "was terminated by signal" not in cluster.log()
