"""scd_redact, and scd_compact for the versions that it leaves equal."""

from life.dimension import BYTES, HEX
from life.model import ANY, TYPE2
from life.registry import step
from life.sql import call
from life.steps.erasure import run_erasure


def redact_model(life, model, key, values):
    """It does not say which columns a partial row counts as having given."""
    values = values if model.is_whole(key) else dict.fromkeys(values, ANY)
    model.rewrite(key, lambda given: given | values)
    if key in model.members:
        member = model.members[key]
        model.members[key] = member._replace(values=member.values | values)
    if life.dimension.tiebreak in (HEX, BYTES):  # these may hold a redacted value
        model.observed[key] = tuple(each._replace(rank=0) for each in model.observed[key])


@step(1.5, lambda life: True)
def redact(life):
    dimension = life.dimension
    column = life.rng.choice([each for each in dimension.columns if each != "v"])
    values = life.values([column])
    keys = [key for key in life.model.observed if life.plain.stored[key]
            and key not in life.handed_over and (column not in TYPE2 or life.model.is_whole(key))]
    for key in life.a_few(keys, 2):
        run_erasure(life, call("scd_redact", "d", dimension.key(key), dimension.spelled(values)))
        # The model follows no former keys, and has no equal neighbours.
        if life.has_moved_keys or column in TYPE2:
            life.saved.clear()
        for model in life.models:
            redact_model(life, model, key, values)
    if column in TYPE2 and dimension.has_history:
        life.change("CALL scd_compact('d')", can_be_undone=not life.link)
