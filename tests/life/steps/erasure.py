"""scd_forget, which also reaches into the states that a restore could bring back."""

from life.registry import step
from life.sql import call


def erase(life, key):
    life.run("CALL " + call("scd_forget", "d", life.dimension.key(key)))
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
