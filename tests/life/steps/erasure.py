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


def erase(life, key):
    run_erasure(life, call("scd_forget", "d", life.dimension.key(key), missing_ok=True))
    life.keeps_rows = False
    # It follows the key to its former ones, which the model does not.
    if life.has_moved_keys:
        life.saved.clear()
    for model in [life.model, *(model for _, model in life.saved)]:
        model.forget(key)
    # The times of a scope go with its last key.
    if not any(life.plain.stored[other] for other in life.model.observed
               if other != key and other % 2 == key % 2):
        life.model.forget_scope(key % 2)
        life.saved.clear()


@step(1)
def forget(life):
    erase(life, life.rng.choice(life.keys))
