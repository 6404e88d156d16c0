"""A dbt project that uses this tree's package, against the throwaway server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent / "dbt"
# The command of a dbt that has the PostgreSQL adapter.
DBT = os.environ.get("SCD_DBT") or shutil.which("dbt")
OVERRIDE = (
    "{% materialization snapshot, adapter='postgres' %}"
    "{{ return(scd.snapshot()) }}{% endmaterialization %}"
)


def has_dbt() -> bool:
    return DBT is not None and (
        "SCD_DBT" in os.environ
        or any(Path(DBT).resolve().parent.parent.glob("lib/*/*-packages/dbt_postgres*"))
    )


class Project:
    def __init__(self, root: Path, database: str, user: str, with_scd: bool) -> None:
        self.root = root
        self.console = ""
        output = {
            "type": "postgres",
            "host": os.environ["PGHOST"],
            "port": int(os.environ.get("PGPORT", 5432)),
            "user": user,
            "password": "",
            "dbname": database,
            "schema": "marts",
            "threads": 2,
        }
        settings = {
            "name": "shop",
            "profile": "shop",
            "flags": {"send_anonymous_usage_stats": False},
        }
        self.write("profiles.yml", json.dumps({"shop": {"target": "t", "outputs": {"t": output}}}))
        self.write("dbt_project.yml", json.dumps(settings))
        self.write("packages.yml", json.dumps({"packages": [{"local": str(PACKAGE)}]}))
        shutil.copytree(PACKAGE, root / "dbt_packages/scd")
        if with_scd:
            self.write("macros/snapshot.sql", OVERRIDE)

    def write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def snapshot(self, name: str, query: str, config: dict[str, object]) -> None:
        self.write(
            f"snapshots/{name}.sql",
            f"{{% snapshot {name} %}}{{{{ config({config!r}) }}}}\n{query}\n{{% endsnapshot %}}",
        )

    def model(self, name: str, query: str, config: dict[str, object]) -> None:
        self.write(f"models/{name}.sql", f"{{{{ config({config!r}) }}}}\n{query}")

    def call(self, *arguments: str) -> bool:
        """Whether dbt succeeds. What it printed is in `console`."""
        done = subprocess.run(
            [str(DBT), *arguments],
            cwd=self.root,
            env={**os.environ, "DBT_PROFILES_DIR": str(self.root)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1200,
        )
        self.console = done.stdout
        return done.returncode == 0

    def run(self, *arguments: str) -> dict[str, dict[str, object]]:
        """The result of each node, by its name."""
        results = self.root / "target/run_results.json"
        results.unlink(missing_ok=True)
        self.call(*arguments)
        if not results.exists():
            raise RuntimeError(self.console)
        return {
            r["unique_id"].split(".")[2]: r for r in json.loads(results.read_text())["results"]
        }
