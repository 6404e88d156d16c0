"""Work that is interrupted happens whole or not at all, and can be retried.

The suite runs a few rounds; scripts/soak runs many.
"""

import math
import os
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random

import pytest
from psycopg import Error, OperationalError, errors

from cluster import SCRIPTS
from workload import ErasureWorkload, TrackedWorkload, Workload

ROUNDS = int(os.environ.get("SCD_FAULT_ROUNDS", 12))
SEED = int(os.environ.get("SCD_FAULT_SEED", 1))
FAULTS = ("kill", "cancel", "temp_file_limit", "full_disk")
WORKLOADS = (Workload, TrackedWorkload, ErasureWorkload)
ATTEMPTS = 5


class Saboteur:
    """Each fault runs `sql`, strikes at `moment` (0 to 1), and says whether that was in time."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.workload = None
        self.panics = 0

    def kill(self, sql, moment):
        struck = self._interrupt(sql, moment, self.cluster.kill, OperationalError)
        self._recover()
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

    def full_disk(self, sql, moment):
        """The kernel refuses the backend's writes past a size, in whichever file they go."""
        db = self.workload.db
        self._limit_files(int(2**20 * moment**2))
        try:
            db.run(sql)
            struck = False
        except Error as error:
            assert isinstance(error, errors.DiskFull) or "File too large" in str(error)
            # If that file is the WAL, the server panics.
            if db.conn.closed or error.diag.severity == "PANIC":
                self.panics += 1
                self.cluster.kill()
                self._recover()
                return True
            struck = True
        self._limit_files("unlimited")
        return struck

    def _limit_files(self, size):
        subprocess.run([SCRIPTS / "as-server", "prlimit", f"--fsize={size}:",
                        f"--pid={self.workload.db.conn.info.backend_pid}"], check=True)

    def _recover(self):
        self.cluster.start()
        self.workload.db = self.cluster.connect(self.workload.db.name)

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


def rounds(saboteur, kind):
    """Each database meets every pair of a fault and a kind of work once."""
    for number in count():
        random = Random(f"{SEED}/{number}")
        saboteur.cluster.connect().run("DROP DATABASE IF EXISTS work (FORCE)")
        saboteur.cluster.connect().run("CREATE DATABASE work")
        saboteur.cluster.disconnect()
        db = saboteur.cluster.connect("work")
        db.run("CREATE EXTENSION scd")
        saboteur.workload = kind(db, random, guard=random.choice(["exclusion", "trigger"]))
        for shift in range(len(FAULTS)):
            for place, work in enumerate(kind.WORK):
                yield FAULTS[(place + shift) % len(FAULTS)], work, random.random()


@pytest.mark.parametrize("kind", WORKLOADS)
def test_faults(cluster, kind):
    # So little memory that every sort spills to a temporary file.
    cluster.restart(work_mem="64kB")
    outcomes = Counter()
    share = math.ceil(ROUNDS * len(kind.WORK) / sum(len(each.WORK) for each in WORKLOADS))
    saboteur = Saboteur(cluster)
    for number, (fault, work, moment) in zip(range(share), rounds(saboteur, kind)):
        for _ in range(ATTEMPTS):
            print(f"round {number + 1}: {fault} at {moment:.0%} of {work}", end=": ", flush=True)
            outcome = survive(saboteur, fault, getattr(saboteur.workload, work)(), moment)
            print(outcome)
            if outcome != "missed":
                break
            moment /= 2
        outcomes[outcome] += 1
    print(", ".join(f"{times} {outcome}" for outcome, times in outcomes.most_common()))
    assert outcomes["rolled back"], "no fault struck in time"
    assert cluster.log().count("was terminated by signal") <= saboteur.panics
