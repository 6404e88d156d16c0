"""A random life of a random dimension. Each key has a history of its own."""

import random
from contextlib import contextmanager
from functools import partial

from life import comparison, detours, registry, source
from life import steps  # noqa: F401
from life.dimension import DROP_ALL, Dimension
from life.model import Model, Observation, place

VALUES = {"v": ["a", "a", "b", None], "u": ["p", "p", "p", "q"], "w": [1, 2, 3, None],
          "a": [1, 2, 3, None], "z": [1, 2, 3, None]}


class Copy:
    """One of the two databases that a life is lived in."""

    def __init__(self, name, db, seed):
        self.name = name
        self.db = db
        self.rng = random.Random(f"{name} {seed}")
        self.stored = {}
        db.run("; ".join(["ROLLBACK", *(f"RESET {name}" for name in detours.SETTINGS), DROP_ALL]))
        db.notices.clear()

    def run(self, statement):
        print(f"/* {self.name} */ {statement};")
        self.db.run(statement)

    def revision(self):
        return self.db.one("SELECT scd_revision('d')")


class Life:
    def __init__(self, databases, new_db, seed, keys):
        self.seed = seed
        self.rng = random.Random(seed)
        self.new_db = new_db
        self.plain, self.twin = self.copies = [
            Copy(name, db, seed) for name, db in zip(["plain", "twin"], databases)]
        self.dimension = Dimension(self.rng)
        self.model = Model(range(keys), self.dimension.columns, self.dimension.shared,
                           self.dimension.ticks_per_grain)
        self.choices = VALUES
        self.partial_share = 0 if self.dimension.is_tracked else self.rng.choice([0, 0, 0.3, 0.8])
        self.now = 16  # nothing was observed after this tick
        self.oldest = 0  # nor may anything be before this one, once marks are pruned
        self.is_pruned = False
        self.keeps_rows = True  # in this step, a version that keeps its start keeps its surrogate
        self.compared = {}
        self.saved = []  # of (each copy's revision, the model then), for restores
        self.has_moved_keys = False
        self.handed_over = set()  # keys whose versions may be of several live rows
        self.loads = []  # that can come again
        self.link = None

    @property
    def keys(self):
        """Those that a source may name."""
        return [key for key in self.model.observed if not self.model.is_reserved(key)]

    @property
    def models(self):
        """Today's, and those that a restore can bring back."""
        return [self.model, *(model for _, model in self.saved)]

    def stored(self, key):
        """The key's versions, unless it is a member."""
        return [] if key in self.model.members else self.plain.stored[key]

    def begin(self):
        for statement in self.dimension.creation():
            self.run(statement)
        for setup in registry.SETUPS:
            setup(self)
        self.settle()

    def live(self, steps_to_take):
        print(f"-- To repeat it: scripts/lives --seed {self.seed} --lives 1"
              f" --keys {len(self.model.observed)} --steps {steps_to_take}")
        self.begin()
        long_ways = {self.twin.rng.randrange(steps_to_take): way
                     for way, share in detours.BETWEEN_STEPS.items()
                     if self.twin.rng.random() < share}
        for n in range(steps_to_take):
            possible = {step: weight for step, weight, when in registry.STEPS if when(self)}
            (step,) = self.rng.choices(list(possible), possible.values())
            print(f"-- {step.__name__}")
            self.now += self.rng.choice([0, 2, 4])
            step(self)
            if n in long_ways:
                long_ways[n](self.twin, self.new_db)
            self.settle()
        steps.probes.probe(self)
        assert self.twin.db.rows("SELECT * FROM scd_check('d') WHERE severity = 'error'") == []

    def settle(self):
        for settler in registry.SETTLERS:
            settler(self)
        self.compare()
        for check in registry.CHECKS:
            check(self)

    def compare(self):
        before = self.plain.stored
        self.model.take_over_members()
        for copy in self.copies:
            copy.stored = self.dimension.read(copy.db)
            assert copy.stored.keys() <= self.model.observed.keys()
        for key, observed in self.model.observed.items():
            stored, earlier = self.plain.stored[key], before.get(key, [])
            known = observed, self.model.members.get(key), stored
            if self.compared.get(key) != known or self.compared[key][0] is not observed:
                comparison.compare_with_model(self.dimension, self.model, key, stored, earlier)
                self.compared[key] = known
                if self.keeps_rows:
                    comparison.compare_surrogates(key, stored, earlier)
            comparison.compare_with_twin(key, stored, self.twin.stored[key])
        self.keeps_rows = True

    @contextmanager
    def rolled_back(self):
        """Compares what the block did, and takes it back."""
        model, stored = self.model.copy(), [copy.stored for copy in self.copies]
        self.run("BEGIN")
        yield
        self.compare()
        self.run("ROLLBACK")
        self.model = model
        self.plain.stored, self.twin.stored = stored

    def run(self, statement):
        print(f"{statement};")
        for copy in self.copies:
            copy.db.run(statement)

    def change(self, statement, **traits):
        """Lets the twin take a detour. The traits are those of detours.Change."""
        self.plain.run(statement)
        detours.take(self.twin, detours.Change(statement, **traits), self.dimension)

    def load(self, rows, **arguments):
        """Of (key, Observation). The caller tells the model."""
        self.rng.shuffle(rows)
        self.keeps_rows &= "as_of_column" not in arguments
        self.merge(source.of_rows(self.dimension, rows, **arguments),
                   batches=partial(self.batches, rows, arguments))

    def merge(self, arguments, **traits):
        self.change(source.load(**arguments), load=arguments, can_be_undone=True, **traits)

    def batches(self, rows, arguments, rng):
        """A stack goes snapshot by snapshot, lists by group, and an upsert in two halves."""
        rows = rng.sample(rows, len(rows))
        if "as_of_column" in arguments:
            alone = {name: value for name, value in arguments.items() if name != "as_of_column"}
            parts = [([row for row in rows if row[1].time == time],
                      alone | {"as_of": self.dimension.time(time)})
                     for time in sorted({observation.time for _, observation in rows})]
        elif arguments.get("mode") == "snapshot":
            parts = [(rows, arguments)]
        elif "complete_by" in arguments:
            parts = [([row for row in rows if row[0] % 2 == region], arguments)
                     for region in rng.sample(range(2), 2)]
        else:
            first = {key for key in self.keys if rng.random() < 0.5}
            parts = [([row for row in rows if (row[0] in first) == is_first], arguments)
                     for is_first in (True, False)]
        return [source.load_of_rows(self.dimension, part, **given) for part, given in parts]

    def observe(self, rows):
        """A load's deletions arrive after its other rows, but for those that they end."""
        rows = list(rows)

        def turn(row):
            key, own = row
            return 1 if own.given is None else 2 * any(
                other_key == key and other.given is None and place(other) > place(own)
                for other_key, other in rows)

        for key, observation in sorted(rows, key=turn):
            self.model.observe(key, observation)

    def some_keys(self, share):
        return [key for key in self.keys if self.rng.random() < share]

    def a_few(self, keys, most=3):
        return self.rng.sample(keys, min(most, len(keys)))

    def values(self, columns=None):
        if columns is None:
            is_partial = self.rng.random() < self.partial_share
            columns = [column for column in self.dimension.columns
                       if not is_partial or self.rng.random() < 0.5]
        return {column: self.rng.choice(self.choices[column]) for column in columns}

    def whole_row(self, time):
        return Observation(time, 0, self.values(self.dimension.columns))

    def past(self, ranked=False):
        """Rows with a tiebreak have the even ticks: nothing orders them among rows without."""
        time = self.rng.randrange(self.oldest, self.now)
        return time - time % 2 + (not ranked) if self.dimension.tiebreak else time

    def new_grain(self):
        """The start of a grain in which nothing was observed yet. It ends before now."""
        width = max(self.model.grain, 2)
        start = self.now - self.now % width + width
        self.now = start + width
        return start
