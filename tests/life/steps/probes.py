"""Late rows that are rolled back. Where each ends shows what is known of its key."""

from life import source
from life.registry import step


@step(2)
def probe(life):
    rows = []
    for key in life.keys:
        times = {each.time + life.rng.choice([-1, 1, life.model.grain])
                 for each in life.model.observed[key] if life.rng.random() < 0.6}
        for time in sorted({time | bool(life.dimension.tiebreak) for time in times}):
            if life.oldest <= time and not life.dimension.is_tracked:
                rows.append((key, life.whole_row(time)))
                rows[-1][1].given["v"] = f"probe {time}"
    with life.rolled_back():
        life.run(source.load_of_rows(life.dimension, rows, effective="t"))
        life.observe(rows)
