"""Two replicas under Ray Serve, on loopback."""

import subprocess
import sys
from pathlib import Path

from bothways.corpus.cluster import private_environment


def test_callers_are_spread_and_a_killed_replica_costs_only_its_own_call(tmp_path, monkeypatch):
    """In a process of its own, since Ray reads its environment as it is imported."""
    for name, value in private_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    done = subprocess.run([sys.executable, "-m", "two_replicas"], capture_output=True, text=True, timeout=500)
    assert done.stdout.endswith("replaced\n"), done.stderr[-3000:]
