"""A linked dimension, family, whose versions must split where those of their parents do."""

from itertools import groupby

from life.registry import check, setup, step
from life.sql import call, table
from life.steps.facts import taken_from

CHILDREN = 4


@setup
def link_family(life):
    if life.link and life.rng.random() < 0.3:
        life.link.tables.append("family")
        life.link.children = {child: {} for child in range(CHILDREN)}
        life.run("CREATE TABLE family (child int, k int, r int, version bigint, a int); "
                 "SELECT scd_register('family', '{child}'); SELECT "
                 + call("scd_link", "family", "version", "d", ["k", "r"], copy={"a": "a"}))
        load_children(life)


@step(5, lambda life: life.link and life.link.children)
def load_children(life):
    dimension, rng, rows = life.dimension, life.rng, []
    for child, parents in life.link.children.items():
        for time in {rng.randrange(life.oldest, life.now) for _ in range(rng.randrange(3))}:
            key = rng.choice(list(life.model.observed))
            parents[time] = None if rng.random() < 0.15 else key
            rows.append((child, *dimension.key(key).values(), dimension.time(time),
                         parents[time] is None))
    types = {"child": "int", **{name: dimension.types()[name] for name in "kr"},
             "t": "timestamptz", "gone": "bool"}
    life.run("CALL " + call("scd_merge", "family", effective="t", delete_when="gone",
                            corrections="apply",
                            query=f"SELECT * FROM {table('source', types, rows)}"))


def expected_versions(life, copy, child):
    states = [(life.dimension.time(time), None if key is None else (
        life.dimension.key(key)["k"], *taken_from(version)))
        for time, key, version in life.link.lineage(child, copy.stored.__getitem__)]
    changes = [next(group) for _, group in groupby(states, lambda each: each[1])]
    return [(child, start, end, *state)
            for (start, state), (end, _) in zip(changes, [*changes[1:], (None, None)]) if state]


@check
def children_follow_their_parents(life):
    for copy in life.copies if life.link and life.link.children else []:
        stored = copy.db.rows(
            "SELECT child, valid_from, valid_to, k, version, a FROM family ORDER BY 1, 2")
        assert stored == [row for child in life.link.children
                          for row in expected_versions(life, copy, child)], copy.name
