"""Reserved members, and the removal of any. facts.py infers the others."""

from life.model import Member
from life.registry import step, takes_corrections
from life.sql import call
from life.steps.erasure import erase


@step(0.7, lambda life: takes_corrections(life) and len(life.keys) >= len(life.model.observed) - 1)
def reserve(life):
    key, values = life.rng.choice(life.keys), life.values(life.dimension.columns)
    erase(life, key)
    life.change("SELECT " + call("scd_reserve", "d",
                                 life.dimension.key(key) | life.dimension.spelled(values)),
                can_be_undone=True)
    life.model.members[key] = Member(True, values)
    # Their rows for this key would be bad now.
    life.loads.clear()


@step(2, lambda life: life.model.members)
def remove_member(life):
    key = life.rng.choice(sorted(life.model.members))
    if life.dimension.has_triggers or life.rng.random() < 0.3:
        life.run("CALL " + call("scd_correct", "d", life.dimension.key(key), None))
    else:
        life.change(f"DELETE FROM d WHERE {life.dimension.is_key(key)}", can_be_undone=True)
    del life.model.members[key]
    life.keeps_rows = False
