"""Whole lives of whole configurations, compared with brute force. scripts/lives runs more."""

import os
import uuid

import pytest

from database import Database
from life.model import Observation
from life.runner import Life
from life.steps.loads import backfill, load_events

FIRST_SEED = int(os.environ.get("SCD_LIFE_SEED", 0))
LIVES = int(os.environ.get("SCD_LIVES", 30))
KEYS = int(os.environ.get("SCD_LIFE_KEYS", 8))
STEPS = int(os.environ.get("SCD_LIFE_STEPS", 12))


@pytest.fixture(scope="module")
def databases(template_with_extension):
    """All lives share two, since a new database and its first calls cost more than a life."""
    admin = Database("postgres")
    names = [f"life_{uuid.uuid4().hex}" for _ in range(2)]
    for name in names:
        admin.run(f"CREATE DATABASE {name} TEMPLATE {template_with_extension}")
    sessions = [Database(name) for name in names]
    yield sessions
    for session in sessions:
        session.close()
        admin.run(f"DROP DATABASE {session.name}")
    admin.close()


@pytest.fixture
def new_life(databases, request):
    def new_db(**options):
        return request.getfixturevalue("new_db")(**options)

    return lambda seed, keys=KEYS: Life(databases, new_db, seed, keys)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + LIVES))
def test_life(new_life, seed):
    new_life(seed).live(STEPS)


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + max(LIVES // 10, 1)))
def test_a_life_that_ends_in_a_backfill(new_life, seed):
    life = new_life(seed)
    life.choices = life.choices | {"u": [None]}
    life.partial_share = 0
    life.live(6)
    if life.dimension.has_history and not life.dimension.is_tracked:
        backfill(life)
        life.settle()


def test_partial_rows_of_a_key_that_is_settled_in_parts(new_life):
    life = new_life(3, keys=1)
    assert life.dimension.has_history and not life.dimension.is_tracked
    life.begin()
    life.partial_share = 1
    life.run("SET work_mem = '64kB'")
    times = life.rng.sample(range(3000), 3000)
    for batch in (times[:2000], times[2000:]):
        load_events(life, [(0, Observation(time, 0, life.values())) for time in batch])
        life.keeps_rows = False
        life.settle()
