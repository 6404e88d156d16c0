"""scd_restore. A step after which the audit need not reach back clears life.saved."""

from life.registry import check, step, takes_loads


@check
def save_revision(life):
    if life.dimension.settings["audit"] and takes_loads(life):
        life.saved.append(([copy.revision() for copy in life.copies], life.model.copy()))
        del life.saved[:-5]


@step(2, lambda life: len(life.saved) > 1)
def restore(life):
    revisions, model = life.rng.choice(life.saved[:-1])
    for copy, revision in zip(life.copies, revisions):
        copy.run(f"CALL scd_restore('d', {revision})")
    if any(map(model.is_reserved, life.keys)):
        life.loads.clear()
    life.model = model.copy()
    life.keeps_rows = False
