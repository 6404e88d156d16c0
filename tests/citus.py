"""A Citus coordinator and two workers, which reach each other through private sockets."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cluster import Cluster


def is_installed(bindir):
    shared = subprocess.check_output([bindir / "pg_config", "--sharedir"], text=True).strip()
    return (bindir / shared / "extension" / "citus.control").exists()


def configure(node):
    node.configure(shared_preload_libraries="citus", wal_level="logical", **{
        "citus.local_hostname": node.directory, "citus.node_conninfo": "sslmode=disable",
        "citus.enable_statistics_collection": "off", "citus.shard_count": 4,
        "citus.recover_2pc_interval": -1})


class Citus:
    def __init__(self, bindir, directory):
        self.nodes = [Cluster(bindir, directory / name) for name in ("c", "w1", "w2")]
        self.coordinator, *self.workers = self.nodes

    def start(self):
        for node in self.nodes:
            configure(node)
            node.start()
        self.create("postgres")

    def create(self, name):
        """Makes a database of the cluster, and connects to its coordinator."""
        for node in self.nodes:
            if name != "postgres":
                node.connect().run(f"CREATE DATABASE {name}")
            node.connect(name).run("CREATE EXTENSION citus")
        db = self.coordinator.connect(name)
        db.run("SELECT citus_set_coordinator_host(%s, %s)", *self.address(self.coordinator))
        for worker in self.workers:
            db.run("SELECT citus_add_node(%s, %s)", *self.address(worker))
        db.run("CREATE EXTENSION scd")
        return db

    @staticmethod
    def address(node):
        return str(node.directory), int(node.port)

    def holder(self, db, shard):
        name = db.one("SELECT nodename FROM pg_dist_shard_placement WHERE shardid = %s", shard)
        return next(node for node in self.workers if str(node.directory) == name)

    def close(self):
        return "".join(node.close() for node in self.nodes)


def run(command):
    """For scripts/with-citus."""
    with tempfile.TemporaryDirectory(prefix="scd.", dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        cluster = Citus(Path(shutil.which("initdb")).parent, Path(directory))
        try:
            cluster.start()
            host = str(cluster.coordinator.directory)
            return subprocess.run(command, env={**os.environ, "PGHOST": host}).returncode
        finally:
            cluster.close()


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
