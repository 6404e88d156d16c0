"""scd_forget, which also reaches into the states that a restore could bring back."""

from life.registry import step
from life.sql import call


def run_erasure(life, erasure):
    """Once the key was converted, it asks for a prune first."""
    life.run(f"""DO $$DECLARE hint text; BEGIN CALL {erasure};
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            EXECUTE substring(hint FROM 'CALL scd_prune.*[)]'); CALL {erasure};
        END$$""")


def erase_alone(life, key):
    run_erasure(life, call("scd_forget", "d", life.dimension.key(key), missing_ok=True))
    for model in life.models:
        model.forget(key)


def erase(life, key):
    erase_alone(life, key)
    life.keeps_rows = False
    # It follows the key to its former ones, which the model does not.
    if life.has_moved_keys:
        life.saved.clear()
    # A scope's times go with its last version. Nothing says which keys then have a mark for them.
    for region in {each.region for model in life.models for each in model.sweeps} - {None}:
        others = [other for other in life.model.observed if other % 2 == region and other != key]
        if not any(life.plain.stored[other] for other in others):
            for other in others:
                erase_alone(life, other)
            life.model.forget_scope(region)
            life.saved.clear()


@step(1)
def forget(life):
    erase(life, life.rng.choice(life.keys))
