"""Holds what a dimension stores against the model, and against its twin."""

from life.model import ANY, BEGINNING, Version

DRAWN = ("scd_key", "entity")  # from sequences, which a detour may advance


def with_derived(versions):
    before = None
    for n, version in enumerate(versions, 1):
        if n > 1 and versions[n - 2].values["v"] != version.values["v"]:
            before = versions[n - 2].values["v"]
        yield version._replace(values=version.values | {
            "n": n, "before": before, "latest": versions[-1].values["v"]})


def expected_versions(dimension, model, key):
    versions = ([Version(BEGINNING, None, model.members[key].values)] if key in model.members
                else model.versions(key))
    if not dimension.has_history:
        return [Version(0, None, each.values) for each in versions if each.end is None]
    return list(with_derived(versions)) if dimension.settings["derived"] else versions


def story(key, **parts):
    return f"key {key}" + "".join(f"\n{name}: {line}" for name in parts for line in parts[name])


def compare_with_model(dimension, model, key, stored, before):
    expected = expected_versions(dimension, model, key)
    assert (len(stored) == len(expected)
            and all(ours == theirs._replace(values=ours.values | theirs.values)
                    for ours, theirs in zip(stored, expected))
            and len({each.values.get("entity") for each in stored}) <= 1
            ), story(key, observed=model.observed[key], before=before, stored=stored,
                     expected=expected)


def compare_surrogates(key, stored, before):
    """A version that keeps its start keeps its row."""
    surrogates = {each.start: each.values.get("scd_key") for each in stored}
    assert all(surrogates.get(old.start, ANY) == old.values.get("scd_key") for old in before
               ), story(key, before=before, stored=stored)


def compare_with_twin(key, stored, twin):
    """Also in the values that the model leaves open."""
    assert [each._replace(values=each.values | dict.fromkeys(each.values.keys() & DRAWN, ANY))
            for each in stored] == twin, story(key, stored=stored, twin=twin)
