"""A linked table, f, whose facts must point at the versions of their times."""

from life.model import FOREVER, Member
from life.registry import check, settler, setup, step
from life.sql import call, table


def version_at(versions, time):
    """A fact from before all versions gets the first, and one in a gap none."""
    for version in versions:
        if max(time, versions[0].start) < (version.end or FOREVER):
            return version if version.start <= time or version is versions[0] else None
    return None


def taken_from(version):
    """Its surrogate key, and the value that links copy."""
    return (version.values["scd_key"], version.values["a"]) if version else (None, None)


class Link:
    def __init__(self, infers):
        self.infers = infers
        self.tables = ["f"]
        self.facts = []  # of (key, time)
        self.children = {}  # of a linked dimension: {child: {time: its parent's key, or None}}

    def rekey(self, old, new):
        self.facts = [(new if key == old else key, time) for key, time in self.facts]
        for parents in self.children.values():
            parents |= {time: new for time, key in parents.items() if key == old}

    def lineage(self, child, versions_of):
        """Of (time, the child's parent from then on, its version)."""
        parents = self.children[child]
        bounds = {time for key in parents.values() if key is not None
                  for version in versions_of(key) for time in version[:2]}
        key = None
        for time in sorted({*parents, *bounds} - {None}):
            key = parents.get(time, key)
            yield time, key, None if key is None else version_at(versions_of(key), time)

    def used(self, key, versions):
        return [version_at(versions, time) for each, time in self.facts if each == key] + [
            version for child in self.children
            for _, each, version in self.lineage(child, lambda _: versions) if each == key]


@setup
def link(life):
    dimension = life.dimension
    if dimension.settings.get("surrogate") == "identity" and life.rng.random() < 0.4:
        life.link = Link(not dimension.is_tracked and life.rng.random() < 0.7)
        life.run("CREATE TABLE f (n int, k int, r int, t timestamptz, version bigint, a int)")
        life.run("SELECT "
                 + call("scd_link", "f", "version", "d", ["k", "r"], at="t", copy={"a": "a"},
                        missing="infer" if life.link.infers else "null"))
        load_facts(life)


@step(3, lambda life: life.link)
def load_facts(life):
    dimension, facts = life.dimension, life.link.facts
    new = [(key, life.rng.randrange(life.oldest, life.now)) for key in life.model.observed
           if life.rng.random() < 0.4]
    types = {"n": "int", **{name: dimension.types()[name] for name in "kr"}, "t": "timestamptz"}
    rows = [(n, *dimension.key(key).values(), dimension.time(time))
            for n, (key, time) in enumerate(new, len(facts))]
    life.run("CALL " + call("scd_load_facts", "f", again=True,
                            query=f"SELECT * FROM {table('source', types, rows)}"))
    facts += new


@settler
def restate(life):
    """Only to infer the members that were removed. Any other link must hold by itself."""
    if life.link and life.link.infers:
        unknown = [key for key in {key for key, _ in life.link.facts}
                   if key not in life.model.members and not life.model.versions(key)]
        if unknown:
            life.run("SELECT scd_restate('f')")
        for key in unknown:
            life.model.members[key] = Member(False, dict.fromkeys(life.dimension.columns))


@check
def facts_have_their_versions(life):
    for copy in life.copies if life.link else []:
        versions = [version_at(copy.stored[key], time) for key, time in life.link.facts]
        assert copy.db.rows("SELECT k, version, a FROM f ORDER BY n") == [
            (life.dimension.key(key)["k"], *taken_from(version))
            for (key, _), version in zip(life.link.facts, versions)], (copy.name, life.link.facts)
