"""Loads of periods and of lists, against a model that paints each tick."""

import random
from datetime import datetime, timedelta

import psycopg
import pytest

ORIGIN = datetime(2021, 3, 12)
TICKS = 14  # the last one stands for all time from then on
KEYS = range(6)
SHAPES = {
    "plain": ("timestamptz", ""),
    "dates": ("date", ", inclusive_end => true, open_end => '9999-12-31Z', "
                      "time_zone => 'America/New_York'"),
    "wall clock": ("timestamp", ", grain => 'hour', time_zone => 'Asia/Kolkata', "
                                "surrogate => 'deterministic', guard => 'trigger'"),
    "derived": ("timestamptz", """, type1_scope => 'all', derived => '{"n": "version"}'"""),
}


def day(tick):
    return "NULL" if tick == TICKS else f"'{(ORIGIN + timedelta(days=tick)).date()}'"


class Canvas:
    """One key's value at each tick, and the ticks that are known."""

    def __init__(self):
        self.colors = [None] * TICKS
        self.known = set()

    def copy(self):
        other = Canvas()
        other.colors, other.known = list(self.colors), set(self.known)
        return other

    def edges(self):
        return {t for t in range(TICKS) if self.colors[t] != (self.colors[t - 1] if t else None)}

    def paint(self, start, end, color):
        self.colors[start:end] = [color] * (end - start)

    def next_known(self, tick):
        return min((t for t in self.known if t > tick), default=TICKS)

    def observe(self, tick, color):
        self.paint(tick, self.next_known(tick), color)
        self.known.add(tick)

    def state(self, rows):
        for start, end, color in rows:
            self.paint(start, end, color)
            self.known -= set(range(start, end))
        self.known |= {start for start, _, _ in rows} | self.edges()

    def versions(self):
        edges = [*sorted(self.edges()), TICKS]
        return [(start, end, self.colors[start]) for start, end in zip(edges, edges[1:])
                if self.colors[start]]


class Painter:
    def __init__(self, db, shape, seed):
        self.db, self.rng = db, random.Random(seed)
        self.type, settings = SHAPES[shape]
        self.keys = {key: Canvas() for key in KEYS}
        self.saved = []
        self.extra_day = int("inclusive_end" in settings)
        db.run(f"""SET timezone = 'UTC';
            CREATE TABLE d (k int, v text, w int, valid_from {self.type}, valid_to {self.type});
            SELECT scd_register('d', '{{k}}', '{{v}}' {settings})""")

    def apply(self, query, arguments):
        return self.db.rows(f"""SELECT inserted, closed, updated, deleted FROM scd_apply('d',
            query => $${query}$$, effective => 'a', delete_when => 'v IS NULL',
            max_delete_fraction => 1, {arguments})""")[0]

    def source(self, rows, columns, back=0):
        cells = [f"({key}, {f'{color!r}' if color else 'NULL'}, 1, {day(start)}::date, "
                 f"{day(end - back * (end < TICKS))}::date)" for key, start, end, color in rows]
        self.rng.shuffle(cells)
        return (f"SELECT k, v::text, w, {columns} FROM (VALUES (NULL::int, NULL, 1, NULL::date, "
                f"NULL::date){''.join(', ' + cell for cell in cells)}) x(k, v, w, a, b) "
                "WHERE k IS NOT NULL")

    def draw_periods(self, key, mode):
        if self.rng.random() < 0.6:
            return [row for row in self.keys[key].versions() if self.rng.random() < 0.9]
        cuts = sorted(self.rng.sample(range(TICKS + 1), self.rng.randrange(6)))
        return [(start, end, self.rng.choice(["a", "a", "b", *[None] * (mode == "upsert")]))
                for start, end in zip(cuts, cuts[1:]) if self.rng.random() < 0.75]

    def periods(self):
        mode, back = self.rng.choice(["upsert", "replace", "snapshot"]), self.rng.randrange(2)
        given = {key: self.draw_periods(key, mode) for key in KEYS}
        rows = [(key, *row) for key in KEYS for row in given[key]]
        load = (self.source(rows + rows[:self.rng.randrange(2)], "a, b", back),
                f"mode => '{mode}', effective_to => 'b', effective_to_inclusive => {bool(back)}")
        before = self.surrogates()
        promised = self.apply(load[0], load[1] + ", dry_run => true")
        assert self.apply(*load) == promised
        after = self.surrogates()
        assert all(after.get(start, key) == key for start, key in before.items())
        assert self.apply(*load) == (0, 0, 0, 0)
        assert self.db.one("SELECT count(*) FROM d_scd_changes "
                           "WHERE revision = (SELECT max(revision) FROM d_scd_log)") == 0
        for key in KEYS:
            if mode == "snapshot" or mode == "replace" and given[key]:
                self.keys[key] = Canvas()
            self.keys[key].state(given[key])

    def events(self):
        rows = [(key, tick, TICKS, self.rng.choice(["a", "b", None])) for key in KEYS
                for tick in self.rng.sample(range(TICKS), self.rng.randrange(3))]
        replaces = self.rng.random() < 0.3
        self.apply(self.source(rows, "a"),
                   "mode => 'replace'" if replaces else "corrections => 'apply'")
        for key, *_ in rows if replaces else []:
            self.keys[key] = Canvas()
        for key, tick, _, color in rows:
            self.keys[key].observe(tick, color)

    def correct(self):
        key = self.rng.choice(KEYS)
        for start, end, _ in self.keys[key].versions()[:1]:
            self.db.run(f"""CALL scd_correct('d', '{{"k": {key}}}', '{{"v": "c"}}',
                                             {day(start)}, {day(end)})""")
            self.keys[key].paint(start, end, "c")

    def restore(self):
        if self.saved:
            revision, keys = self.rng.choice(self.saved)
            self.db.run("CALL scd_restore('d', %s)", revision)
            self.keys = {key: canvas.copy() for key, canvas in keys.items()}

    def surrogates(self):
        return {row[:2]: row[2] for row in self.db.rows("SELECT k, valid_from, scd_key FROM d")}

    def compare(self):
        assert self.db.rows(f"""
            SELECT k, valid_from::date - {day(0)}, CASE WHEN valid_to < '9999-01-01'
                THEN valid_to::date - {day(0)} + {self.extra_day} ELSE {TICKS} END, v
            FROM d ORDER BY 1, 2""") == [
                (key, *version) for key in KEYS for version in self.keys[key].versions()]
        self.saved.append((self.db.one("SELECT scd_revision('d')"),
                           {key: canvas.copy() for key, canvas in self.keys.items()}))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shortcuts", ["on", "off"])
def test_periods_among_other_changes(db, shape, shortcuts):
    painter = Painter(db, shape, f"{shape} {shortcuts}")
    db.run(f"SET scd.shortcuts = {shortcuts}")
    steps = [*[painter.periods] * 4, *[painter.events] * 3, painter.correct, painter.restore]
    for _ in range(70):
        painter.rng.choice(steps)()
        painter.compare()
    assert db.rows("SELECT * FROM scd_check('d') WHERE severity = 'error'") == []


def test_a_large_replacement_finds_a_key_in_another_spelling(db):
    def load(mode, rows):
        db.run(f"""CALL scd_merge('d', effective => 'a', effective_to => 'b', mode => '{mode}',
            query => $$SELECT k, a::text v, date {day(0)} + a a, date {day(1)} + a b
                       FROM (VALUES {rows}) x(k, a)$$)""")

    db.run("CREATE TABLE d (k numeric, v text); SELECT scd_register('d', '{k}')")
    load("upsert", "(1.0, 1), (2, 1)")
    load("upsert", "(1.00, 2)")
    db.run("SET scd.shortcuts = on")
    load("replace", "(1.0, 1)")
    assert db.rows("SELECT k, v FROM d ORDER BY k") == [(1, "1"), (2, "1")]


def test_ends_that_seem_inclusive_must_be_declared(db):
    db.run("""CREATE TABLE d (k int, v text, valid_from date, valid_to date);
              SELECT scd_register('d', '{k}')""")
    load = """CALL scd_merge('d', effective => 'a', effective_to => 'b', mode => 'snapshot', {}
        content => E'k,v,a,b\\n1,x,2020-01-01,2020-01-31\\n1,y,2020-02-01,2020-02-29\\n'
                    '1,z,2020-03-01,')"""
    with pytest.raises(psycopg.errors.DataException, match="seem to be inclusive"):
        db.run(load.format(""))
    for inclusive, end in (("false", "2020-01-31"), ("true", "2020-02-01")):
        db.run(load.format(f"effective_to_inclusive => {inclusive},"))
        assert db.one("SELECT min(valid_to)::text FROM d") == end


def test_packed_marks_do_not_outlast_a_period(db):
    def load(value, time, more=""):
        db.run(f"""CALL scd_merge('d', effective => 'a', query => $$SELECT k, '{value}' v,
            to_timestamp({time}) a, NULL::date b FROM generate_series(1, 3000) k$$ {more})""")

    db.run("CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}')")
    load("a", 1)
    load("a", 9)
    assert db.one("SELECT count(*) FROM d_scd_marks") < 3000
    load("a", 1, ", effective_to => 'b', mode => 'snapshot'")
    load("b", 5)
    assert db.rows("SELECT v, count(*) FROM d WHERE is_current GROUP BY v") == [("b", 3000)]
    db.run("CALL scd_restore('d', 2)")
    load("b", 5)
    assert db.rows("SELECT v, count(*) FROM d WHERE is_current GROUP BY v") == [("a", 3000)]


@pytest.mark.parametrize("grain", [1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_lists_in_any_order(db, seed, grain):
    rng = random.Random(seed)
    db.run(f"""SET timezone = 'UTC'; CREATE TABLE d (m int, v text, g text);
        SELECT scd_register('d', '{{m,g}}', grain => {"'day'" if grain > 1 else "NULL"})""")
    lists = {(group, tick): {m: rng.choice("aab") for m in rng.sample(range(4), rng.randint(1, 3))}
             for group in "pqr" for tick in rng.sample(range(24), 8)}
    order = rng.sample(list(lists), len(lists))
    order += order[:5]
    while order:
        batch = [order.pop() for _ in range(min(len(order), rng.choice([1, 2, 7])))]
        cells = ", ".join(f"('{group}', {m}, '{v}', to_timestamp({tick} * 21600))"
                          for group, tick in batch for m, v in lists[group, tick].items())
        db.run(f"""CALL scd_merge('d', query => $$SELECT * FROM (VALUES {cells}) x(g, m, v, t)$$,
                                  effective => 't', complete_by => '{{g}}')""")
    painted = {}
    for (group, tick), members in sorted(lists.items()):
        painted |= {(group, later): members for later in range(tick - tick % grain, 25)}
    assert set(db.rows("""SELECT g, tick, m, v FROM d JOIN generate_series(0, 24) tick
        ON tstzrange(valid_from, valid_to) @> to_timestamp(tick * 21600)""")) == {
            (*where, *member) for where, members in painted.items() for member in members.items()}


def test_more_groups_than_one_query_reads(db):
    db.run("CREATE TABLE d (g int, m int); SELECT scd_register('d', '{g,m}', guard => 'trigger')")
    for time in (1, 2):
        counts = db.rows(f"""SELECT inserted, closed FROM scd_apply('d', complete_by => '{{g}}',
            as_of => to_timestamp({time}),
            query => 'SELECT g, {time} m FROM generate_series(1, 20010) g')""")
    assert counts == [(20010, 20010)]


def test_a_field_that_is_named_like_the_end(db):
    db.run("CREATE TABLE d (k int); SELECT scd_register('d', '{k}')")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="valid_to"):
        db.run("""CALL scd_merge('d', json_column => 'doc', on_error => 'reject', query =>
            $$SELECT '{"k": 1, "valid_to": null}'::jsonb doc FROM generate_series(1, 2)$$)""")
