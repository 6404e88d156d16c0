"""The dbt package against dbt's own snapshots, by the server's work for each."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dbt_project import Project, has_dbt
from harness import (COLUMNS, Connection, Figure, database, progress, require_same_rows, seconds,
                     stage)

STRATEGIES: dict[str, dict[str, object]] = {
    "timestamp": {"strategy": "timestamp", "updated_at": "updated_at"},
    "check": {"strategy": "check", "check_cols": "all"},
}


def stage_night(db: Connection, keys: int, night: int) -> None:
    """The catalog of that night, where each row has the time of its last change."""
    db.execute("DROP TABLE IF EXISTS previous; ALTER TABLE source RENAME TO previous")
    stage(db, keys, night=night)
    db.execute(f"""
        CREATE TABLE source AS
        SELECT staged.*, coalesce(updated_at, date '2020-01-01' + {night}) AS updated_at
        FROM staged LEFT JOIN previous USING ({COLUMNS}) ORDER BY sku""")


def snapshot(project: Project, name: str) -> None:
    result = project.run("snapshot", "--select", name)[name]
    if result["status"] != "success":
        sys.exit(str(result["message"]))


def figures(db: Connection, ours: Project, theirs: Project, case: str,
            target: float) -> Iterator[Figure]:
    progress(f"dbt: {case}")
    db.execute("VACUUM ANALYZE")
    for name in STRATEGIES:
        taken = seconds(snapshot, ours, f"ours_{name}"), seconds(snapshot, theirs, f"theirs_{name}")
        yield Figure(f"dbt package / dbt, {name} strategy, {case}", taken[0] / taken[1], target)


def measure(keys: int) -> Iterator[Figure]:
    if not has_dbt():
        progress("skipped dbt: name one that has the PostgreSQL adapter in SCD_DBT")
        return
    with database() as db, tempfile.TemporaryDirectory() as directory:
        projects = []
        for side in ("ours", "theirs"):
            projects.append(
                Project(Path(directory) / side, db.info.dbname, db.info.user, side == "ours")
            )
            for name, config in STRATEGIES.items():
                projects[-1].snapshot(
                    f"{side}_{name}",
                    "select * from public.source",
                    {**config, "unique_key": "sku", "hard_deletes": "invalidate"},
                )
        ours, theirs = projects
        stage(db, keys)
        db.execute("CREATE TABLE source AS SELECT *, timestamp '2020-01-01' updated_at FROM staged")

        yield from figures(db, ours, theirs, "first run", 1.0)
        yield from figures(db, ours, theirs, "no change", 0.1)
        stage_night(db, keys, 1)
        yield from figures(db, ours, theirs, "2% changed", 0.2)
        for name in STRATEGIES:
            require_same_rows(
                db, f"marts.ours_{name}", f"marts.theirs_{name}", f"{COLUMNS}, dbt_valid_to IS NULL"
            )
