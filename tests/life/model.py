"""docs/model.md by brute force: keep every observation, sort them, and read off the versions.

Unlike load_model.py it knows no policies, and nothing of what a load finds stored. Times are ticks.
"""

from copy import copy
from itertools import groupby
from typing import NamedTuple

BEGINNING = -1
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
    kept: dict = None  # of an instant that a correction made: what a later deletion left it


class Sweep(NamedTuple):
    """A snapshot or a truncation. Its time is known for all keys in its scope, also erased ones."""
    time: int
    rank: int
    region: int  # None for all keys

    def covers(self, key):
        return self.region in (None, key % 2)


class Member(NamedTuple):
    is_reserved: bool
    values: dict


class Version(NamedTuple):
    start: int
    end: int
    values: dict


def place(observation):
    return observation.time, observation.rank


class Model:
    def __init__(self, keys, columns, shared, grain):
        self.columns = columns
        self.has_type0 = TYPE0 in columns  # until it becomes type 1
        self.shared = shared  # the columns with one value in all versions of a key
        self.grain = grain
        self.former_grain = grain, 0  # and the time up to which it held
        self.marks_before = 0
        self.observed = dict.fromkeys(keys, ())  # sorted; of equals, the last to arrive is last
        self.sweeps = ()
        self.members = {}

    def copy(self):
        other = copy(self)
        other.observed, other.members = dict(self.observed), dict(self.members)
        return other

    def is_reserved(self, key):
        return key in self.members and self.members[key].is_reserved

    def is_whole(self, key):
        return all(each.given is None or len(each.given) == len(self.columns)
                   for each in self.observed[key])

    def cut(self, time):
        grain, until = self.former_grain
        return time - time % (grain if time < until else self.grain)

    def observe(self, key, new):
        """A row that contradicts another promises nothing of the columns that make no versions."""
        rivals = [old.given for old in self.observed[key] if old.time == new.time
                  and old.rank in (0, new.rank)]
        if new.given and rivals:
            new = new._replace(given={
                column: ANY if column not in TYPE2 and any(
                    rival is None or rival.get(column, value) is ANY
                    or rival.get(column, value) != value for rival in rivals) else value
                for column, value in new.given.items()})
        if new.given is None:
            self.keep_corrected(key, new.time)
        self.observed[key] = tuple(sorted((*self.observed[key], new), key=place))
        if new.given is None and any(rivals):
            self.blur_overwritten(key)

    def keep_corrected(self, key, time):
        """A deletion that arrives after a correction takes no values from its instants."""
        states = {instant: values for instant, group, values in self.instants(key)
                  if instant > time and values and all(each.kept is not None for each in group)}
        self.observed[key] = tuple(
            each._replace(kept=states.get(self.cut(each.time), each.kept))
            for each in self.observed[key])

    def sweep(self, sweep, rows):
        """The keys that it covers are gone, but for those in {key: values}."""
        self.sweeps += (sweep,)
        for key in filter(sweep.covers, self.observed):
            self.observe(key, Observation(sweep.time, sweep.rank, rows.get(key)))

    def take_over_members(self):
        self.members = {key: member for key, member in self.members.items()
                        if not self.versions(key)}

    def instants(self, key):
        """Of (instant, its observations, the values from then on or None)."""
        values = dict.fromkeys(self.columns)
        knows_type0 = False
        wiped = set()
        for instant, group in groupby(self.observed[key], lambda each: self.cut(each.time)):
            group = list(group)
            given = {}
            lost = set(wiped)  # by a deletion in an earlier instant
            for each in group:
                if each.given is not None:
                    given |= {column: value for column, value in (each.kept or {}).items()
                              if column in lost & wiped} | each.given
                    wiped -= {*(each.kept or {}), *each.given}
                    continue
                wiped, lost = set(self.columns) - set(self.shared), set()
                # No version ever holds what a row gave before the key went in the same instant.
                given = {column: ANY if column in self.shared else None
                         for column in self.columns if column in given or column not in self.shared}
            if knows_type0:
                given.pop(TYPE0, None)
            elif (self.has_type0 and instant < self.marks_before and given.get(TYPE0) is None
                  and group[-1].given is not None):
                given[TYPE0] = ANY  # it counts as not given, but only for the rows that come next
            knows_type0 |= self.has_type0 and TYPE0 in given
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

    def rewrite(self, key, change, start=BEGINNING, end=None):
        """Passes what each row of a period gave through a function."""
        end = FOREVER if end is None else end
        self.observed[key] = tuple(
            each._replace(given=change(each.given))
            if each.given is not None and start <= each.time < end else each
            for each in self.observed[key])

    def blur_overwritten(self, key):
        """An earlier version may become the last, and then has no promised type 1 values."""
        blurred = dict.fromkeys(set(self.columns) - set(TYPE2), ANY)
        self.rewrite(key, lambda given: given | blurred)

    def set_period(self, key, rows, start=0, end=FOREVER, state=None):
        """The times of snapshots stay known, with what the new rows have then, or else state."""
        shared = [
            Observation(sweep.time, sweep.rank, next(
                (row.given for row in reversed(rows) if row.time <= sweep.time), state))
            for sweep in self.sweeps if sweep.covers(key) and start <= sweep.time < end]
        outside = [each for each in self.observed[key] if not start <= each.time < end]
        self.observed[key] = tuple(sorted(outside + rows + shared, key=place))

    def forget_scope(self, region):
        times = {each.time for each in self.sweeps if each.region == region}
        self.sweeps = tuple(each for each in self.sweeps if each.region != region)
        times -= {each.time for each in self.sweeps if each.region is None}
        for key in list(self.observed)[region::2]:
            self.observed[key] = tuple(each for each in self.observed[key]
                                       if each.rank or each.time not in times)

    def forget(self, key):
        self.members.pop(key, None)
        self.observed[key] = tuple(sorted(
            (Observation(each.time, each.rank, None) for each in self.sweeps if each.covers(key)),
            key=place))
