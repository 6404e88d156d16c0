"""A dimension of a randomly drawn shape, seen in the terms of model.py."""

from collections import defaultdict
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from life.model import BEGINNING, TYPE2, Version
from life.spellings import SPELLINGS
from life.sql import call, literal

# New York changes to summer time on the third day.
ORIGIN = datetime(2021, 3, 12)
TICKS_PER_GRAIN = 8
GRAINS = {"millisecond": timedelta(milliseconds=1), "second": timedelta(seconds=1),
          "minute": timedelta(minutes=1), "hour": timedelta(hours=1), "day": timedelta(days=1)}
DERIVED = {"n": "version", "before": {"previous": "v"}, "latest": {"current": "v"},
           "entity": "entity"}
# Each keeps the order of the ranks 1 to 15.
HEX, BYTES = "lpad(to_hex(rank * 14), 20, '0')", "int4send(rank)"
TIEBREAKS_AS_TEXT = ["rank", "(rank - 8) * 3e18", "rank / 4.0", HEX,
                     "'0/0'::pg_lsn + rank * 1e18"]  # these rank the same when a file spells them
TIEBREAKS = [*TIEBREAKS_AS_TEXT, BYTES, "to_timestamp(rank)"]
LOG_POSITION = "lsn"  # only the events of a change stream have one
PARTITIONS = {"k": ("HASH", "WITH (MODULUS 2, REMAINDER {})"), "r": ("LIST", "IN ({})")}
IS_OPEN = "(valid_to IS NULL OR valid_to > '9999-01-01')"
DROP_ALL = "DROP TABLE IF EXISTS live, family, f, d"


def draw_registration(rng, period_type):
    grain = "day" if period_type == "date" else rng.choice([None, None, "day", *GRAINS])
    shared = rng.choice([{}, {"type1_scope": "all"}, {"type1_all": ["a"]}])
    return {
        "type2": list(TYPE2), "type1": ["w"] if "type1_all" in shared else ["w", "a"], **shared,
        "type0": rng.choice([None, ["z"]]),
        "derived": rng.choice([None, DERIVED]),
        "grain": grain, "inclusive_end": rng.random() < 0.3,
        "time_zone": rng.choice(["UTC", "America/New_York" if grain == "day" else "Asia/Kolkata"]),
        "open_end": rng.choice([None, "infinity", "9999-12-31Z"]),
        "flag_values": rng.choice([None, ["Y", "N"]]),
        "surrogate": rng.choice(["identity", "identity", "identity", "deterministic", "none"]),
        "guard": rng.choice([None, "trigger"]), "audit": rng.random() < 0.8}


class Dimension:
    """The table d, with the key (k, r), where r is k modulo 2. It may be the history of "live"."""

    def __init__(self, rng):
        self.is_tracked = rng.random() < 0.12
        self.has_history = self.is_tracked or rng.random() < 0.9
        self.period_type = rng.choice(["timestamptz", "timestamptz", "timestamp", "date"])
        self.partitioned_by = rng.choice([None, None, None, *PARTITIONS])
        if self.is_tracked:
            self.period_type, self.partitioned_by = "timestamptz", None
        self.settings = (draw_registration(rng, self.period_type) if self.has_history else
                         {"scd_type": 1, "type1": [*TYPE2, "w", "a"], "type2": [], "audit": True})
        if self.is_tracked:
            self.settings["type0"] = None
        self.has_triggers = self.has_history and not self.is_tracked and rng.random() < 0.5
        self.tiebreak = rng.choice([None, None, *rng.choices(TIEBREAKS, k=2), LOG_POSITION])
        get = self.settings.get
        self.columns = [*TYPE2, "w", "a", *(get("type0") or [])]
        self.has_derived_columns = bool(get("derived"))  # they may outlast their derivations
        self.ticks_per_grain = TICKS_PER_GRAIN if get("grain") else 1
        self.grain = GRAINS.get(get("grain"), timedelta(microseconds=1))
        self.zone = ZoneInfo(get("time_zone", "UTC"))
        self.names = {column: column for column in ["k", "r", *self.columns]}
        self.spellings = {column: SPELLINGS[column][0] for column in self.names}
        self.altered = "live" if self.is_tracked else "d"

    @property
    def shared(self):
        get = self.settings.get
        return {*(get("type0") or []), *get("type1_all", []),
                *(get("type1") if get("type1_scope") == "all" else [])}

    def creation(self):
        columns = "spare int, " + ", ".join(f"{name} {type}" for name, type in self.types().items())
        if self.is_tracked:
            options = {name: value for name, value in self.settings.items() if value is not None}
            return [f"CREATE TABLE live ({columns}, PRIMARY KEY (k, r))",
                    "SELECT " + call("scd_track", "live", "d", guard=options.pop("guard", None),
                                     exclude=["spare"], options=options)]
        if self.has_history:
            flag = "text" if self.settings["flag_values"] else "bool"
            columns += (f", valid_from {self.period_type}, valid_to {self.period_type}, "
                        f"is_current {flag}")
        by = self.partitioned_by
        return [f"CREATE TABLE d ({columns})"
                + (f" PARTITION BY {PARTITIONS[by][0]} ({by})" if by else ""),
                *(self.partition(i) for i in range(2) if by),
                "SELECT " + call("scd_register", "d", ["k", "r"], **self.settings),
                *["SELECT scd_enable_triggers('d')"] * self.has_triggers]

    def partition(self, i):
        bound = PARTITIONS[self.partitioned_by][1].format(i)
        return f"CREATE TABLE d{i} PARTITION OF d FOR VALUES {bound}"

    def types(self):
        return {self.names[column]: each.type for column, each in self.spellings.items()}

    def spelled(self, values):
        """The model's values as the table has them, under its names."""
        return {self.names[column]: None if value is None else self.spellings[column].write(value)
                for column, value in values.items()}

    def key(self, key):
        return self.spelled({"k": key, "r": key % 2})

    def is_key(self, key):
        return " AND ".join(f"{name} = {literal(value)}" for name, value in self.key(key).items())

    def time(self, tick):
        if tick is None:
            return None
        return (ORIGIN + tick * self.grain / self.ticks_per_grain).replace(tzinfo=self.zone)

    def bound(self, tick, is_end=False):
        """The value that a period's column has for a time."""
        time = self.time(tick - self.ticks_per_grain * (is_end and self.settings["inclusive_end"]))
        return time if self.period_type == "timestamptz" else time.replace(tzinfo=None)

    def ticks(self, column, grains_later=0):
        wall_clock = (f"{column} AT TIME ZONE '{self.zone.key}'"
                      if self.period_type == "timestamptz" else f"{column}::timestamp")
        return (f"CASE WHEN {column} < '1971-01-01' THEN {BEGINNING} WHEN {column} < '9999-01-01' "
                f"THEN (extract(epoch FROM {wall_clock} - '{ORIGIN}'::timestamp) / "
                f"{self.grain.total_seconds():f} + {grains_later}) * {self.ticks_per_grain} "
                "END::float8")

    def read(self, db):
        """{key: its versions}. Their values include the derived ones and the surrogate key."""
        get = self.settings.get
        values = {column: self.spellings[column].read_sql.format(name)
                  for column, name in self.names.items()}
        k, r = values.pop("k"), values.pop("r")
        if get("derived"):
            values |= {name: self.spellings["v"].read_sql.format(name) if isinstance(kind, dict)
                       else name for name, kind in DERIVED.items()}
        if get("surrogate", "none") != "none":
            values["scd_key"] = "scd_key"
        period = (f"{self.ticks('valid_from')}, {self.ticks('valid_to', int(get('inclusive_end')))}"
                  if self.has_history else "0, NULL")
        versions = defaultdict(list)
        for key, region, start, end, *row in db.rows(
                f"SELECT {k}, {r}, {period}, {', '.join(values.values())} FROM d ORDER BY 1, 3"):
            assert region == key % 2
            versions[key].append(Version(start, end, dict(zip(values, row))))
        return versions
