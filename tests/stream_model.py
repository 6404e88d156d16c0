"""A source table under random transactions, and the events that Debezium would make of them."""

import json

CONNECTORS = ["postgresql", "postgresql full", "mysql", "sqlserver", "oracle", "offsets"]
KEYS = range(1, 5)
UNAVAILABLE = "__debezium_unavailable_value"


class Source:
    """Only PostgreSQL defers a key, and without FULL it leaves large values out."""

    def __init__(self, rng, connector, skew):
        self.rng, self.connector, self.skew = rng, connector, skew
        self.rows_are_whole = connector != "postgresql"
        self.defers = connector == "postgresql full"
        self.arguments = "tiebreak => 'n'" if connector == "offsets" else "mode => 'snapshot'"
        self.table, self.events, self.states = {}, [], {}
        self.clock = self.second = 1709510400
        self.position = self.last_commit = self.commit = 100
        self.is_lost = False

    def rows(self):
        return [(k, row["v"], row["big"]) for k, row in sorted(self.table.items())]

    def live(self, transactions, snapshots=True):
        for number in range(transactions):
            if snapshots and number == transactions // 2:
                self.snapshot()
            else:
                self.transaction(meanwhile=snapshots and self.rng.random() < 0.15)

    def place(self, op, snapshot):
        at = self.position
        if self.connector == "offsets":
            return {}
        if self.connector == "mysql":
            return {"file": f"bin.{at // 300:06}", "pos": at % 300, "row": 0,
                    "server_id": 0 if op == "r" else 7}
        if self.connector == "sqlserver":
            return ({"commit_lsn": f"{self.last_commit:08x}"} if op == "r" else
                    {"commit_lsn": f"{self.commit:08x}", "change_lsn": f"{at:08x}",
                     "event_serial_no": 1})
        if self.connector == "oracle":
            return {"scn": str(at), "commit_scn": None if op == "r" else str(self.commit)}
        return {"lsn": None if snapshot == "incremental" else at,
                "sequence": json.dumps([str(self.last_commit), str(at)])}

    def emit(self, op, before=None, after=None, snapshot="false"):
        source = {"ts_ms": self.second * 1000, "snapshot": snapshot, **self.place(op, snapshot)}
        if not self.is_lost:
            self.events.append({"op": op, "before": before, "after": after, "source": source,
                                "ts_ms": 1709510400000 + 100000 * len(self.events)})

    def read(self, markers):
        """A read has a later time than the state that it shows."""
        self.position += 1
        self.second = self.clock + self.rng.randint(0, self.skew)
        for row, marker in zip(self.table.values(), markers):
            self.emit("r", after=row, snapshot=marker)

    def snapshot(self):
        """It makes up for a transaction that the connector missed."""
        before, self.is_lost = dict(self.table), self.connector != "offsets"
        self.transaction()
        self.is_lost = False
        if self.connector == "offsets" or self.table:
            self.read(["true"] * (len(self.table) - 1) + ["last"])
        else:
            self.table = before
        self.last_commit = self.position = self.position + 1

    def transaction(self, meanwhile=False):
        """A read that comes meanwhile does not see it, though its changes are logged already."""
        self.clock += self.rng.choice([0, 10, 30])
        start = self.position
        if meanwhile:
            self.position += 40 * (self.connector.startswith(("postgresql", "oracle")))
            self.read(["incremental"] * 2)
            self.last_commit = self.position + 1
            self.position = start if self.position > start + 1 else self.position
        self.commit = start + 50
        self.second = self.clock - self.rng.randint(0, self.skew)
        for _ in range(self.rng.randint(1, 3)):
            self.statement()
        self.last_commit = self.commit
        self.position = self.commit + 1
        self.states[self.second] = self.rows()

    def change(self, old, new):
        self.position += 1
        before, after = old, new
        if not self.rows_are_whole and old:
            before = {"k": old["k"], "v": "", "big": None}
            if new and new["big"] == old["big"]:
                after = {**new, "big": UNAVAILABLE}
        if old and new and old["k"] == new["k"]:
            self.emit("u", before if self.rows_are_whole else None, after)
            return
        if old:
            self.emit("d", before)
        if new:
            self.emit("c", after=after)

    def statement(self):
        rng, table = self.rng, self.table
        k, other = rng.sample(KEYS, 2)
        kind = rng.choices(["write", "move", "delete", "swap", "truncate"], [10, 4, 3, 4, 1])[0]
        if kind == "truncate":
            self.position += 1
            self.emit("t")
            table.clear()
        elif kind == "swap" and self.defers:
            step, moved = rng.randrange(1, len(KEYS)), list(table.values())
            rng.shuffle(moved)
            table.clear()
            for row in moved:
                new = {**row, "k": (row["k"] + step - 1) % len(KEYS) + 1}
                table[new["k"]] = new
                self.change(row, new)
        elif kind == "move" and k in table and other not in table:
            table[other] = {**table[k], "k": other}
            self.change(table.pop(k), table[other])
        elif kind == "delete" and k in table:
            self.change(table.pop(k), None)
        else:
            old = table.get(k)
            table[k] = {"k": k, "v": rng.choice("ab"), "big": rng.choice("XY")}
            self.change(old, table[k])


def statement(rng, swaps):
    """The same for a real table s."""
    k, other = rng.sample(KEYS, 2)
    v, big = rng.choice("ab"), rng.choice("XY")
    return rng.choices([
        f"""INSERT INTO s SELECT {k}, '{v}', repeat('{big}', 2100)
            WHERE NOT EXISTS (SELECT FROM s WHERE k = {k})""",
        f"UPDATE s SET v = '{v}' WHERE k <= {k}",
        f"UPDATE s SET big = repeat('{big}', 2100) WHERE k = {k}",
        f"UPDATE s SET k = {other} WHERE k = {k} AND NOT EXISTS (SELECT FROM s WHERE k = {other})",
        f"UPDATE s SET k = (k + {k}) % {len(KEYS)} + 1",
        f"DELETE FROM s WHERE k = {k}",
        "TRUNCATE s",
    ], [10, 3, 3, 4, 5 * swaps, 2, 1])[0]
