"""docs/model.md by brute force: keep every observation, sort them, and read off the versions.

Unlike load_model.py it knows no policies, and nothing of what a load finds stored. Times are ticks.
"""

from itertools import groupby
from typing import NamedTuple

FOREVER = float("inf")
TYPE2 = ("v", "u")
TYPE0 = "z"


class Unpromised:
    """A value that the manual lets depend on the order of arrival. It equals any other."""

    def __eq__(self, other):
        return True

    def __repr__(self):
        return "ANY"


ANY = Unpromised()


class Observation(NamedTuple):
    time: int
    rank: int  # 0 without a tiebreak
    given: dict  # None if the key is gone
    in_snapshot: bool = False


class Version(NamedTuple):
    start: int
    end: int
    values: dict


def place(observation):
    return observation.time, observation.rank


class Model:
    def __init__(self, keys, columns, shared, grain):
        self.columns = columns
        self.shared = shared  # the columns with one value in all versions of a key
        self.grain = grain
        self.observed = dict.fromkeys(keys, ())  # sorted; of equals, the last to arrive is last

    def cut(self, time):
        return time - time % self.grain

    def observe(self, key, new):
        """A row that contradicts another promises nothing of the columns that make no versions."""
        rivals = [old.given for old in self.observed[key] if place(old) == place(new)]
        if new.given and rivals:
            new = new._replace(given={
                column: ANY if column not in TYPE2 and any(
                    rival is None or rival.get(column, value) is ANY
                    or rival.get(column, value) != value for rival in rivals) else value
                for column, value in new.given.items()})
        self.observed[key] = tuple(sorted((*self.observed[key], new), key=place))
        if new.given is None and any(rivals):
            self.blur_overwritten(key)

    def instants(self, key):
        """Of (instant, its observations, the values from then on or None)."""
        values = dict.fromkeys(self.columns)
        has_type0 = False
        for instant, group in groupby(self.observed[key], lambda each: self.cut(each.time)):
            group = list(group)
            given = {}
            for each in group:
                if each.given is not None:
                    given |= each.given
                    continue
                # No version ever holds what a row gave before the key went in the same instant.
                given = {column: ANY if column in self.shared else None
                         for column in self.columns if column in given or column not in self.shared}
            if has_type0:
                given.pop(TYPE0, None)
            has_type0 |= TYPE0 in given
            values = values | given
            yield instant, group, None if group[-1].given is None else values

    def versions(self, key):
        """Of the values that make no versions, only those of an open one are promised."""
        versions = []
        for instant, _, values in self.instants(key):
            last = versions[-1] if versions and versions[-1].end is None else None
            if last and values and all(last.values[column] == values[column] for column in TYPE2):
                versions[-1] = last._replace(values=values)
                continue
            if last:
                versions[-1] = last._replace(end=instant)
            if values:
                versions.append(Version(instant, None, values))
        newest = versions[-1].values if versions and versions[-1].end is None else {}
        return [version._replace(values={
            column: value if column in TYPE2 or version.end is None
            else newest.get(column, ANY) if column in self.shared else ANY
            for column, value in version.values.items()}) for version in versions]

    def state(self, key, time=FOREVER):
        state = None
        for instant, _, values in self.instants(key):
            if instant > time:
                break
            state = values
        return state

    def blur_overwritten(self, key):
        """An earlier version may become the last, and then has no promised type 1 values."""
        blurred = dict.fromkeys(set(self.columns) - set(TYPE2), ANY)
        self.observed[key] = tuple(
            each if each.given is None else each._replace(given=each.given | blurred)
            for each in self.observed[key])

    def correct(self, key, changes, start, end):
        """scd_correct. It speaks at the rank of whatever is highest at each instant."""
        start, end = self.cut(start), FOREVER if end is None else self.cut(end)
        known = {instant: group[-1] for instant, group, _ in self.instants(key)}
        added = []
        for instant in {start, end, *known} - {FOREVER}:
            state = self.state(key, instant)
            if not start <= instant <= end or (changes and not state):
                continue
            if instant < end:
                given = changes
            elif changes:
                given = {column: state[column] for column in changes}
            else:
                given = state
            added.append(known.get(instant, Observation(instant, 0, None))._replace(
                given=given, in_snapshot=False))
        for each in added:
            self.observe(key, each)
        self.blur_overwritten(key)

    def fill(self, key, time, values):
        """Throughout the version that the time falls in."""
        start, end, _ = [each for each in self.versions(key) if each.start <= time][-1]
        self.observed[key] = tuple(
            each._replace(given=each.given | values)
            if each.given and start <= each.time < (end or FOREVER) else each
            for each in self.observed[key])

    def rewind(self, time):
        for key, observed in self.observed.items():
            self.observed[key] = tuple(each for each in observed if each.time < self.cut(time))
            if self.observed[key] != observed:
                self.blur_overwritten(key)

    def forget(self, key):
        """The times of snapshots stay known."""
        self.observed[key] = tuple(
            each._replace(given=None) for each in self.observed[key] if each.in_snapshot)
