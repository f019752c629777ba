"""docs/gateway.md, as it is written."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys


def test_the_page_runs(programs, tmp_path):
    blocks = re.findall(r"```(\w*)\n(.*?)```", (programs.root / "docs/gateway.md").read_text(), re.DOTALL)
    assert [language for language, _ in blocks] == ["sh", "python"]
    (_, shell), (_, python) = blocks
    port = programs.free_ports(1)
    assert "PGHOST=127.0.0.1 PGPORT=5433" in shell
    shell = shell.replace("5433", str(port)).replace("orq-sql gateway", f"orq-sql gateway --port {port}")
    script = f"set -eu\n{shell}{shlex.join([sys.executable, '-c', python])}"
    environment = programs.environment(PATH=f"{programs.binary.parent}:{os.environ['PATH']}")
    with (tmp_path / "printed").open("w") as log:
        bash = subprocess.Popen(
            ["bash", "-c", script], cwd=programs.root, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        status = bash.wait(timeout=120)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(bash.pid, signal.SIGKILL)
    printed = (tmp_path / "printed").read_text()
    assert status == 0, printed
    for shown in [*re.findall(r"  # (.*)", python), 'Table "public.staff"', " manager  |  6300"]:
        assert shown in printed
