"""Parties on Ray. The cases are in `ray_cases.py`, and run in a network namespace that has only loopback."""

import os
import subprocess
import sys
from pathlib import Path


def test_parties_on_ray(tmp_path):
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    cases = Path(__file__).with_name("ray_cases.py")
    pytest = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp", tmp_path / "cases", cases]
    assert subprocess.run(["unshare", "--net", *as_root, *pytest]).returncode == 0


def test_a_missing_ray_is_named(trial):
    federation = trial("CREATE TABLE t (id INTEGER)")
    federation.kill("party1")
    without_ray = "import runpy, sys; sys.modules['ray'] = None; runpy.run_module('orq_sql.ray', run_name='__main__')"
    command = [sys.executable, "-c", without_ray, "--home", federation.home("party1"), "--workers", "2"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1
    assert ended.stderr.endswith("error: Ray is not installed: install orq-sql with its `ray` extra\n")
