"""What the audit, the default guard and bad rows add to a load, and scd to other DDL."""

from collections.abc import Iterator
from dataclasses import dataclass

import psycopg

from harness import Connection, Figure, database, load_snapshot, progress, race, register, stage

AS_TEXT = "sku::text, title, category, supplier, url"


@dataclass
class Setup:
    table: str
    rows: str = "SELECT * FROM staged"
    registration: str = "guard => 'trigger'"
    arguments: str = ""
    columns: str = ""

    def stage(self, db: Connection) -> None:
        db.execute(f"""
            DROP TABLE IF EXISTS {self.table}_source;
            CREATE TABLE {self.table}_source AS {self.rows}""")

    def load(self, db: Connection, at: int) -> None:
        load_snapshot(db, self.table, at, f"{self.table}_source", self.arguments)


def compare(keys: int, name: str, setups: tuple[Setup, Setup],
            target: float | None) -> Iterator[Figure]:
    with database() as db:
        def prepare(night: int) -> None:
            stage(db, keys, night=night)
            for setup in setups:
                setup.stage(db)
            db.execute("VACUUM ANALYZE")

        def start_anew(_: int) -> None:
            for setup in setups:
                db.execute(f"DROP TABLE IF EXISTS {setup.table}")
                register(db, setup.table, setup.registration, setup.columns)

        prepare(0)
        work = f"{name}, first load"
        yield Figure(work, race(work, lambda _: setups[0].load(db, 0),
                                lambda _: setups[1].load(db, 0), 3, start_anew), target)
        work = f"{name}, 2% changed"
        yield Figure(work, race(work, lambda turn: setups[0].load(db, turn + 1),
                                lambda turn: setups[1].load(db, turn + 1), 3,
                                lambda turn: prepare(turn + 1)), target)


def unrelated_ddl() -> Iterator[Figure]:
    with database() as db, psycopg.connect(dbname="postgres", autocommit=True) as bare:
        stage(db, 1000)
        register(db, "bystander")
        # A session that has registered keeps hundreds of plans, which PostgreSQL checks at any DDL.
        other = psycopg.connect(dbname=db.info.dbname, autocommit=True)
        for kind in ("temporary", ""):
            script = f"CREATE {kind} TABLE x (a int); ALTER TABLE x ADD b int; DROP TABLE x;" * 20
            work = f"DDL on another {kind or 'permanent'} table, with scd / without"
            yield Figure(work, race(work, lambda _: other.execute(script),
                                    lambda _: bare.execute(script), 41), 1.25)
        other.close()


def schedule() -> Iterator[Figure]:
    with psycopg.connect(dbname="postgres") as db, db.transaction(force_rollback=True):
        if not db.execute("SELECT FROM pg_settings WHERE name = 'cron.database_name'").rowcount:
            progress("skipped scd_schedule, since this PostgreSQL lacks pg_cron")
            return
        db.execute("""CREATE EXTENSION scd; CREATE EXTENSION pg_cron; CREATE TABLE s (k int, v int);
                      CREATE TABLE d (LIKE s); SELECT scd_register('d', '{k}');
                      SELECT scd_create_flow('w', 'd', 's')""")
        work = "scd_schedule, scd_unschedule / those of pg_cron"
        ours = "SELECT scd_schedule('w', '0 5 * * *'), scd_unschedule('w')"
        theirs = "SELECT cron.unschedule(cron.schedule('0 5 * * *', 'SELECT'))"
        yield Figure(work, race(work, lambda _: db.execute(ours), lambda _: db.execute(theirs), 21))


def measure(keys: int) -> Iterator[Figure]:
    yield from unrelated_ddl()
    yield from schedule()
    plain = Setup("plain")
    yield from compare(keys, "with audit / without", (
        plain, Setup("unaudited", registration="guard => 'trigger', audit => false")), 1.15)
    yield from compare(keys, "exclusion guard / trigger guard", (
        Setup("excluding", registration="guard => 'exclusion'"), plain), None)
    yield from compare(keys, "one bad row in a hundred / none", (
        Setup("dirty", f"""SELECT {AS_TEXT}, CASE sku % 100 WHEN 42 THEN 'n/a' ELSE price::text END
                           AS price FROM staged""", arguments=", on_error => 'reject'"),
        Setup("clean", f"SELECT {AS_TEXT}, price::text FROM staged")), 2)
