"""Usage: scripts/with-citus python3 bench/on_citus.py [KEYS]

The CPU time of a snapshot with 2% changed: on one server, and on the nodes of Citus.
"""

import os
import sys
from pathlib import Path
from statistics import median

import psycopg

from harness import COLUMNS, load_snapshot, register, require_same_rows, stage


def cpu_seconds(node: Path) -> float:
    """Of a server's processes, living and ended."""
    postmaster = (node / "data/postmaster.pid").read_text().split()[0]
    fields = Path(f"/proc/{postmaster}/stat").read_text().rpartition(") ")[2].split()
    seconds = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    for pid in Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split():
        seconds += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return seconds


def main(keys: int) -> None:
    db = psycopg.connect(autocommit=True)
    nodes = [Path(name) for (name,) in db.execute(
        "SELECT nodename FROM pg_dist_node ORDER BY groupid")]
    # Connections that stay cannot end between two looks at their server.
    db.execute("SET citus.max_cached_conns_per_worker = 4")
    db.execute("SELECT run_command_on_all_nodes('ALTER SYSTEM SET autovacuum = off')")
    db.execute("SELECT run_command_on_all_nodes('SELECT pg_reload_conf()')")
    stage(db, keys)
    for table in ("single", "near", "far"):
        register(db, table, "guard => 'exclusion'")
    db.execute("SELECT scd_distribute('near', 'sku'), scd_distribute('far', 'sku')")
    db.execute("CREATE TABLE beside (LIKE staged)")
    db.execute("SELECT create_distributed_table('beside', 'sku')")
    spent: dict[str, list[tuple[float, float]]] = {"single": [], "near": [], "far": []}
    for night in range(4):
        stage(db, keys, night=night)
        db.execute("TRUNCATE beside; INSERT INTO beside TABLE staged")
        for table, turns in spent.items():
            db.execute(f"VACUUM ANALYZE {table}, beside")
            before = [cpu_seconds(node) for node in nodes]
            load_snapshot(db, table, night, "beside" if table == "near" else "staged")
            used = [cpu_seconds(node) - then for node, then in zip(nodes, before)]
            turns.append((used[0], sum(used[1:])))
    one = median(coordinator for coordinator, _ in spent["single"][1:])
    print(f"one server: {one * 1000:.0f} ms")
    for table, source in (("near", "co-located"), ("far", "local")):
        require_same_rows(db, table, "single", f"{COLUMNS}, valid_from, valid_to")
        coordinator = median(turn[0] for turn in spent[table][1:])
        workers = median(turn[1] for turn in spent[table][1:])
        print(f"{source} source: coordinator {coordinator / one:.2f}, workers {workers / one:.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
