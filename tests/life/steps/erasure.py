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


@step(1)
def forget(life):
    erase(life, life.rng.choice(life.keys))
