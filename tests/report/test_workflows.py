import configparser
import re
import subprocess
from pathlib import Path

from runs import tool

ROOT = Path(__file__).parent.parent.parent
WORKFLOWS = sorted((ROOT / ".github" / "workflows").glob("*.yml"))


def test_actionlint_accepts_the_workflows():
    assert len(WORKFLOWS) >= 3
    done = subprocess.run([tool("actionlint"), *WORKFLOWS], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflows_use_environments_that_tox_has():
    tox = configparser.ConfigParser()
    tox.read(ROOT / "tox.ini")
    lists = [found for path in WORKFLOWS for found in re.findall(r"tox run -e (\S+)", path.read_text())]
    used = {f"testenv:{name}" for names in lists for name in names.split(",")}
    assert {"testenv:unit", "testenv:track-record"} <= used <= set(tox.sections())
