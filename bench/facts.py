"""Fact loads and restating beside hand-written SQL, and what a link costs a dimension's loads."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager

from harness import Connection, Figure, database, progress, race, require_same_rows, seconds

FACTS_PER_CUSTOMER = 10
COLUMNS = "order_id, customer_id, placed_at, amount, customer_key"


def as_of_join(table: str) -> str:
    return f"""(SELECT o.order_id, o.customer_id, o.placed_at, o.amount, c.scd_key
        FROM {table} o LEFT JOIN customer c ON c.customer_id = o.customer_id
          AND c.valid_from <= o.placed_at AND (c.valid_to IS NULL OR o.placed_at < c.valid_to))"""


INSERT = f"INSERT INTO by_hand ({COLUMNS}) {as_of_join('orders')}"
UPDATE = """
    UPDATE by_hand f SET customer_key = c.scd_key FROM customer c
    WHERE c.customer_id = f.customer_id AND f.customer_key IS DISTINCT FROM c.scd_key
      AND c.valid_from <= f.placed_at AND (c.valid_to IS NULL OR f.placed_at < c.valid_to)"""
MERGE = f"""
    MERGE INTO by_hand f USING {as_of_join('orders')} o ON f.order_id = o.order_id
    WHEN MATCHED AND (f.customer_id, f.placed_at, f.amount, f.customer_key)
                     IS DISTINCT FROM (o.customer_id, o.placed_at, o.amount, o.scd_key)
        THEN UPDATE SET customer_id = o.customer_id, placed_at = o.placed_at, amount = o.amount,
                        customer_key = o.scd_key
    WHEN NOT MATCHED THEN INSERT ({COLUMNS})
        VALUES (o.order_id, o.customer_id, o.placed_at, o.amount, o.scd_key)"""


def add_orders(db: Connection, count: int, customers: int) -> None:
    db.execute(f"""
        INSERT INTO orders (customer_id, placed_at, amount)
        SELECT 1 + floor(random() * {customers}),
               timestamptz '2024-01-01' + random() * interval '360 days', i % 100
        FROM generate_series(1, {count}) i""")


@contextmanager
def star(facts: int, has_key: bool = False) -> Iterator[Connection]:
    """A database with that many orders, whose customers have three versions each."""
    progress(f"making {facts:,} orders")
    with database() as db:
        db.execute(f"""
            CREATE TABLE changes (
                n serial PRIMARY KEY, customer_id int, region text, changed_at timestamptz);
            CREATE TABLE orders (
                order_id serial PRIMARY KEY, customer_id int, placed_at timestamptz,
                amount numeric);
            CREATE TABLE customer (customer_id int, region text);
            CREATE TABLE fact (LIKE orders, customer_key bigint);
            CREATE TABLE by_hand (LIKE fact {', PRIMARY KEY (order_id)' * has_key});
            CREATE INDEX ON by_hand (customer_id, placed_at);
            SELECT scd_register('customer', '{{customer_id}}', guard => 'trigger');
            SELECT scd_register('fact', '{{order_id}}', scd_type => 1) WHERE {has_key};
            SELECT scd_link('fact', 'customer_key', 'customer', '{{customer_id}}', 'placed_at');
            SELECT scd_create_flow('customers', 'customer', 'changes',
                                   '{{"effective": "changed_at"}}', 'n');
            INSERT INTO changes (customer_id, region, changed_at)
            SELECT id, 'r' || v, timestamptz '2024-01-01' + v * interval '120 days'
            FROM generate_series(1, {facts // FACTS_PER_CUSTOMER}) id, generate_series(0, 2) v;
            CALL scd_run()""")
        add_orders(db, facts, facts // FACTS_PER_CUSTOMER)
        db.execute("VACUUM ANALYZE")
        yield db


def versus(db: Connection, name: str, ours: str, theirs: str, prepare: str, target: float | None,
           rounds: int = 3) -> Figure:
    """In the statements, {turn} is the round's number."""
    ratio = race(name, lambda turn: db.execute(ours.format(turn=turn)),
                 lambda turn: db.execute(theirs.format(turn=turn)), rounds,
                 lambda turn: db.execute(prepare.format(turn=turn)))
    return Figure(name, ratio, target)


def plain_facts(facts: int) -> Iterator[Figure]:
    load = "CALL scd_load_facts('fact', 'orders')"
    with star(facts) as db:
        yield versus(db, "fact load", load, INSERT, "TRUNCATE fact, by_hand", 1.1)
        require_same_rows(db, "fact", "by_hand", COLUMNS)
        yield versus(db, "scd_restate with nothing to do", "SELECT scd_restate('fact')", UPDATE,
                     "VACUUM ANALYZE fact, by_hand", 1)
        yield from idle_links(db, facts // FACTS_PER_CUSTOMER)
        for table in ("fact", "by_hand"):
            db.execute(f"ALTER TABLE {table} ADD FOREIGN KEY (customer_key) REFERENCES customer")
        yield versus(db, "fact load with a foreign key", load, INSERT, "TRUNCATE fact, by_hand",
                     1.1, rounds=1)


def idle_links(db: Connection, customers: int) -> Iterator[Figure]:
    """Changes that are later than every fact, beside the same in a dimension without links."""
    db.execute("""
        CREATE TABLE unlinked (customer_id int, region text);
        SELECT scd_register('unlinked', '{customer_id}', guard => 'trigger');
        CALL scd_merge('unlinked', 'changes', effective => 'changed_at')""")
    db.execute("VACUUM ANALYZE unlinked")
    for year, (name, keys, every) in enumerate([("a snapshot, 2% changed", customers, 50),
                                                ("100 changes", 100, 1),
                                                ("a change of every key", customers, 1)], 2025):
        load = f"""CALL scd_merge('TABLE', 'staged', as_of => date '{year}-01-01' + {{turn}},
                                  mode => '{'snapshot' if every > 1 else 'upsert'}')"""
        stage = f"""
            DROP TABLE IF EXISTS staged;
            CREATE TABLE staged AS
            SELECT id AS customer_id,
                   CASE id % {every} WHEN 0 THEN '{year}-{{turn}}' ELSE 'r2' END AS region
            FROM generate_series(1, {keys}) id"""
        yield versus(db, f"with a link / without, no fact moved: {name}",
                     load.replace("TABLE", "customer"), load.replace("TABLE", "unlinked"), stage,
                     1.2, rounds=3 if keys == customers // every else 15)


def keyed_facts(facts: int) -> Iterator[Figure]:
    load = "CALL scd_merge('fact', 'orders')"
    with star(facts, has_key=True) as db:
        yield versus(db, "facts with a key, first load", load, MERGE, "TRUNCATE fact, by_hand", 1.1)
        db.execute("VACUUM ANALYZE")
        yield versus(db, "facts with a key, 10% changed", load, MERGE,
                     """UPDATE orders SET amount = amount + 1, placed_at = placed_at + '1 day'
                        WHERE order_id % 10 = {turn}""", 1.1)
        require_same_rows(db, "fact", "by_hand", COLUMNS)
        yield versus(db, "facts with a key, scd_restate with nothing to do",
                     "SELECT scd_restate('fact')", UPDATE, "VACUUM ANALYZE fact, by_hand", 1)


def follower(keys: int) -> Iterator[Figure]:
    """Each account spans the three versions of its customer."""
    with star(keys) as db:
        for table in ("account", "unlinked"):
            db.execute(f"""
                CREATE TABLE {table} (order_id int, customer_id int, customer_key bigint);
                SELECT scd_register('{table}', '{{order_id}}', guard => 'trigger')""")
        db.execute("""
            SELECT scd_link('account', 'customer_key', 'customer', '{customer_id}');
            CREATE INDEX ON unlinked (customer_id);
            CREATE VIEW joined AS SELECT order_id, customer_id, scd_key AS customer_key,
                valid_from AS placed_at FROM orders JOIN customer USING (customer_id)""")
        yield versus(db, "first load of a dimension that follows / of the joined rows",
                     "CALL scd_merge('account', 'orders', as_of => '2024-01-01')",
                     "CALL scd_merge('unlinked', 'joined', effective => 'placed_at')",
                     "TRUNCATE account, unlinked", None)
        require_same_rows(db, "account", "unlinked", "order_id, customer_key, valid_from")


def late_seconds(facts: int) -> tuple[float, float]:
    """The median times of 50 late customer changes, and of a run with those and 1,000 orders."""
    with star(facts) as db:
        db.execute("""
            SELECT scd_create_flow('orders', 'fact', 'orders', checkpoint => 'order_id');
            CALL scd_run()""")
        db.execute("VACUUM ANALYZE")
        times: tuple[list[float], list[float]] = [], []
        for turn in range(18):
            db.execute(f"""
                INSERT INTO changes (customer_id, region, changed_at)
                SELECT {turn * 50} + i, 'moved', '2024-02-01' FROM generate_series(1, 50) i""")
            add_orders(db, 1000 * (turn % 2), facts // FACTS_PER_CUSTOMER)
            times[turn % 2].append(seconds(
                db.execute, "CALL scd_run()" if turn % 2 else "CALL scd_run('customers')"))
        return statistics.median(times[0]), statistics.median(times[1])


def measure(keys: int) -> Iterator[Figure]:
    yield from plain_facts(keys)
    yield from keyed_facts(keys)
    yield from follower(keys // 5)
    for name, many, few in zip(["50 late changes", "a flow's run"], late_seconds(keys),
                               late_seconds(max(keys // 100, 10_000))):
        yield Figure(f"{name} beside many facts / few", many / few, 2)
