"""Does what docs/guides/tutorial.md says, and expects the output that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "guides" / "tutorial.md"
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def test_the_tutorial(tmp_path):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "COLUMNS": "200"}
    commands = 0
    for name, language, text in BLOCK.findall(PAGE.read_text()):
        if language != "console":
            (tmp_path / name).write_text(text)
            continue
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            done = subprocess.run(command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True)
            commands += 1

            output = done.stdout + done.stderr
            assert done.returncode == ("The check " in step or "Nomad broke" in step), output
            for line in shown:
                assert re.search(".*".join(map(re.escape, line.split("..."))), output), f"{line}\n{output}"
    assert commands == PAGE.read_text().count("\n$ ") > 0
