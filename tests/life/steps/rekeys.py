"""scd_rekey: a history gets a free key, or fills the gaps of another."""

from life.model import place
from life.registry import step, takes_corrections
from life.sql import call
from life.steps.erasure import erase


def draw_move(life):
    """At most one (old, new). Partial rows stay in their scope, whose snapshots they know."""
    for old in life.a_few([key for key in life.keys if life.stored(key)], 1):
        yield old, life.rng.choice([key for key in life.keys if key != old and (
            life.model.is_whole(old) or key % 2 == old % 2)])


def move(life, old, new):
    """The new key has no version. Its instants stay known, with the old key's state."""
    model = life.model
    echoes = [last._replace(given=model.state(old, instant))
              for instant, (*_, last), _ in model.instants(new)
              if all(model.cut(each.time) != instant or place(each) < place(last)
                     for each in model.observed[old])]
    model.observed[new] = tuple(sorted((*model.observed[old], *echoes), key=place))
    model.forget(old)
    life.has_moved_keys, life.keeps_rows = True, False


def rekey_with_facts(life, old, new, **arguments):
    life.run("CALL " + call("scd_rekey", "d", *map(life.dimension.key, (old, new)), **arguments))
    if life.link:
        life.link.rekey(old, new)
        life.saved.clear()


@step(1.5, takes_corrections)
def rekey(life):
    for old, new in draw_move(life):
        erase(life, new)
        rekey_with_facts(life, old, new)
        move(life, old, new)


def has_rival_marks(model, old, new):
    """Nothing promises which of two marks in one grain a merge keeps, if the old key's is later."""
    bounds = {time for each in model.versions(new) for time in each[:2]}
    swept = {place(each) for each in model.sweeps if model.cut(each.time) not in bounds}
    last = {instant: place(group[-1]) for instant, group, _ in model.instants(old)}
    return any(place(group[-1]) < last.get(instant, (instant, 0))
               and not swept.issuperset(map(place, group))
               for instant, group, _ in model.instants(new))


@step(3, takes_corrections)
def merge(life):
    model = life.model
    for old, new in draw_move(life):
        if model.is_whole(old) and model.is_whole(new) and not has_rival_marks(model, old, new):
            rekey_with_facts(life, old, new, merge=True)
            latest = {model.cut(each.time): each
                      for each in sorted(model.observed[old] + model.observed[new], key=place)}
            model.observed[new] = tuple(
                each._replace(given=model.state(new, instant) or model.state(old, instant))
                for instant, each in latest.items())
            model.blur_overwritten(new)
            model.forget(old)
            life.has_moved_keys, life.keeps_rows = True, False
