"""The file that describes a plugin, and a whole drain with the test plugin standing in for a vendor's."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from drainproof.csi import third_party
from drainproof.errors import BadInput
from drainproof.history.file import History
from drainproof.history.records import CsiNote
from drainproof.programs.launch import Program

SAMPLE = Path(__file__).parent.parent / "samples" / "csi-plugin-v1.yaml"
SECRET = "0f9zq7xw3kv5"


def job(config, more="", role="monolith"):
    return f"""
        job "vendor" {{
          group "plugin" {{
            task "plugin" {{
              driver = "raw_exec"
              config {{
                {config}
              }}
              csi_plugin {{
                id        = "vendor"
                type      = "{role}"
                mount_dir = "/sockets"
              }}
              {more}
            }}
          }}
        }}
    """


def load(folder, text, **files):
    for name, content in files.items():
        (folder / f"{name}.hcl").write_text(content)
    (folder / "plugin.yaml").write_text(text)
    return third_party.load(folder / "plugin.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_version_1(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("STORAGE_KEY", SECRET)
    (tmp_path / "saved.yaml").write_text(SAMPLE.read_text(), encoding, newline="\r\n")

    described = third_party.load(tmp_path / "saved.yaml")

    command = "/bin/sh", "-c", "exec $HERE/plugin --endpoint $CSI_ENDPOINT --mode $ROLE"
    program = Program(command, {"REGION": "north", "DEBUG": "true"})
    assert described.programs("no nomad is needed") == {"node": program, "controller": program}
    assert set(described.secrets()) == {SECRET}
    assert described.volume.for_nomad({"NAME": "one", "STORAGE_KEY": SECRET}) == {
        "RequestedCapacityMin": 3 * 2**29,
        "RequestedCapacityMax": 2 * 10**9,
        "MountOptions": {"FSType": "ext4", "MountFlags": ("noatime",)},
        "Parameters": {"replicaCount": "2"},
        "Context": {"share": "/exports/one"},
        "Secrets": {"userKey": SECRET},
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("version: 2\ncommand: sh", "format version is 2"),
        ("version: 1", "either the plugin's `command` or its `job`"),
        ("command: sh\njob: a.hcl", "either the plugin's `command` or its `job`"),
        ("comand: sh", "did you mean 'command'"),
        ("command: ./missing", "there is no program './missing'"),
        ("command: sh -c true", "Write a command as a list"),
        ("job: missing.hcl", "cannot read .*missing.hcl"),
        ("command: sh\nroles: monolith", "must include node"),
        ("command: sh\nsecret_env: NEVER_SET", "NEVER_SET, which is not set"),
        ("command: sh\nvolume: {capacity_min: plenty}", "'plenty' is not a size"),
        ("command: sh\nvolume: {access_modes: multi-node-multi-writer}", "must include single-node-writer"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, complaint):
    with pytest.raises(BadInput, match=f"plugin.yaml: .*{complaint}"):
        load(tmp_path, text)


def test_a_jobs_plugin_is_pointed_at_the_proxys_socket(tmp_path, nomad):
    config = 'command = "/bin/sh"\nargs = ["--endpoint=unix://sockets/csi.sock", "${node.unique.id}"]'
    text = job(config, 'env { SOCKET = "/sockets/csi.sock" }', "node")

    assert load(tmp_path, "job: node.hcl", node=text).programs(nomad.path) == {
        "node": Program(
            ("/bin/sh", "--endpoint=${CSI_ENDPOINT}", "${node.unique.id}"), {"SOCKET": "${CSI_SOCKET}"}
        )
    }


def test_a_job_that_runs_an_image_is_refused(tmp_path, nomad):
    with pytest.raises(BadInput, match=r"node\.hcl: task plugin: .* no `image`"):
        load(tmp_path, "job: node.hcl", node=job('image = "vendor"')).programs(nomad.path)


def can_mount():
    return subprocess.run(["unshare", "--mount", "true"], capture_output=True, check=False).returncode == 0


def test_a_drain_is_judged_through_the_proxy(tmp_path, drainproof, nomad):
    mounting = "bind" if can_mount() else "link"
    words = ["-P", "-m", "drainproof.programs.csi_plugin", "monolith", str(tmp_path / "storage"), mounting]
    (tmp_path / "storage").mkdir()
    blabs = ["-c", 'echo "my pin is k9z"; exec "$@"', "sh", sys.executable, *words]
    config = f'command = "/bin/sh"\nargs = {json.dumps(blabs)}'
    own_names = 'env { NODE_ID = "vendor-${attr.unique.hostname}" }'
    load(
        tmp_path,
        f"job: vendor.hcl\nvolume: {{secrets: {{key: {SECRET}, pin: k9z}}}}",
        vendor=job(config, own_names),
    )
    scenario = "e2e/test_csi_ordering.py::test_one_drain_is_enough[monolith]"

    done = drainproof("run", "--nomad", nomad.path, "--csi-plugin=plugin.yaml", "--artifacts=out", scenario)

    assert done.returncode == 0, done.output
    (path,) = tmp_path.glob("out/*/history.jsonl")
    notes = [record for record in History.load(path).records if isinstance(record, CsiNote)]
    succeeded = {note.call for note in notes if note.phase == "end" and not note.error}
    assert {"CreateVolume", "ControllerPublishVolume", "NodePublishVolume"} <= succeeded
    assert set(json.loads((tmp_path / "storage/nodes.json").read_text())) == {
        "vendor-client-1",
        "vendor-client-2",
    }
    assert not any("vendor" in note.node_id for note in notes)
    assert list((tmp_path / "storage/volumes").iterdir()) == []
    saved = [file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert SECRET.encode() not in b"".join(saved)
    assert b"my pin is <redacted>" in b"".join(saved)
