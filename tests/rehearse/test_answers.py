"""`drainproof rehearse` on job files. Each test has a real server."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from estates import SECOND, job, must, saved, task
from staging import assert_nowhere

ROOT = Path(__file__).parent.parent.parent
SAMPLES = ROOT / "tests" / "samples"


def test_the_readme_shows_a_real_result(drainproof, tmp_path):
    command, *shown = re.search(r"```console\n\$ (.*?)```", (ROOT / "README.md").read_text(), re.S)[
        1
    ].splitlines()

    done = drainproof(*command.split()[1:], "--artifacts", tmp_path, cwd=ROOT)

    def without_measurements(text):
        return " ".join(re.sub(r"node-\d|[\d.]+ s\b", "#", text).split())

    for part in "\n".join(shown).split("..."):
        assert without_measurements(part) in without_measurements(done.stdout)


def test_long_timers_are_reported_and_not_sat_out(rehearse):
    careful, forever = job("careful", 6, healthy=240), job("report", type="batch")
    pinned = {"Constraints": must("${meta.role}", "db")}

    done = rehearse(careful, forever | pinned, "--nodes=2", "--start-time=30s")

    assert done.found == {
        "careful": {},
        "report": {"batch-cut-short": done.found["report"]["batch-cut-short"]},
    }
    assert 3600 <= max(drain["seconds"] for drain in done.answer["drains"]) < 3610
    for drain in done.answer["drains"]:
        assert drain["deadline_reached"] == (drain["seconds"] > 3599)
        assert drain["seconds"] > 2 * 270


def test_allowances_make_it_a_check_for_ci(rehearse):
    jobs = job("single"), job("cache", 2, group={"EphemeralDisk": {"Sticky": True}})

    done = rehearse(*jobs, "--start-time=20s", "--max-outage=30s", "--allow=cach*:DISK-LOST")

    assert done.answer["verdict"] == "safe"
    assert done.groups["single"]["outage_seconds"] == pytest.approx(20, abs=3)
    assert (set(done.found["single"]), set(done.found["cache"])) == (set(), {"disk-lost"})


def test_an_outage_that_does_not_end_is_over_any_limit(rehearse):
    done = rehearse(job("single"), "--nodes=1", "--drain=node-1", "--max-outage=1h")

    assert set(done.found["single"]) == {"outage", "unplaceable"}


def test_a_drain_that_never_ends(rehearse):
    done = rehearse(job("frozen", 2, parallel=0), "--nodes=2", "--no-deadline")

    assert "max_parallel = 0" in done.found["frozen"]["holds-drain"]
    assert done.answer["drains"] == [{"node": "node-1", "seconds": None, "deadline_reached": False}]


def test_batch_work_that_finishes_in_time(rehearse):
    periodic = job("nightly", type="batch", Periodic={"Spec": "@daily", "SpecType": "cron", "Enabled": True})

    done = rehearse(periodic, "--batch-time=10m")

    assert done.answer["verdict"] == "safe"
    assert max(drain["seconds"] for drain in done.answer["drains"]) == pytest.approx(600, abs=10)


def test_it_runs_nothing_of_the_users_and_keeps_no_secret(rehearse, tmp_path):
    mark = tmp_path / "ran"
    mesh = {"Name": "api", "PortLabel": "9090", "Connect": {"SidecarService": {}}}
    gateway = {"Name": "edge", "Connect": {"Gateway": {"Ingress": {"Listeners": [
        {"Port": 80, "Protocol": "tcp", "Services": [{"Name": "api"}]}
    ]}}}}  # fmt: skip
    app = task(
        script=f"touch {mark} # hunter2",
        Env={"PASSWORD": "hunter2"},
        Vault={"Policies": ["hunter2"]},
        Templates=[
            {
                "EmbeddedTmpl": "hunter2",
                "DestPath": "local/x",
                "ChangeMode": "signal",
                "ChangeSignal": "SIGHUP",
            }
        ],
    )
    bridged = {"Networks": [{"Mode": "bridge"}]}

    done = rehearse(
        job("api", 2, tasks=[app], group={**bridged, "Services": [mesh]}),
        job("edge", 2, group={**bridged, "Services": [gateway], "ShutdownDelay": 5 * SECOND}),
    )

    assert done.answer["verdict"] == "safe"
    assert (set(done.found["api"]), set(done.found["edge"])) == ({"no-shutdown-delay"}, set())
    assert not mark.exists()
    assert_nowhere("hunter2", tmp_path / "out", done.output)


def test_a_made_up_fleet_suits_every_job(rehearse):
    gpu = task() | {
        "Resources": {"Cores": 2, "MemoryMB": 64, "Devices": [{"Name": "nvidia/gpu", "Count": 1}]}
    }
    csi = {
        "Type": "csi",
        "AccessMode": "single-node-writer",
        "AttachmentMode": "file-system",
        "PerAlloc": True,
    }
    volumes = {
        "a": {"Name": "a", "Type": "host", "Source": "certs", "ReadOnly": True},
        "b": {"Name": "b", "Source": "db", **csi},
    }
    racks = [{"Operand": "distinct_property", "LTarget": "${meta.rack}"}]
    private = {"Networks": [{"DynamicPorts": [{"Label": "http", "HostNetwork": "private"}]}]}

    done = rehearse(
        job("train", 2, tasks=[gpu], NodePool="gpus", Namespace="ml", Datacenters=["eu-*"]),
        job(
            "db",
            2,
            group={"Volumes": volumes},
            Constraints=racks + must("${node.class}", "^big-[0-9]$", "regexp"),
        ),
        job("api", 2, group=private, Constraints=must("${attr.kernel.version}", ">= 5.4, < 7", "version")),
        "--drain=node-1",
        "--drain=node-4",
        "--rolling",  # two at once can meet Nomad's overlapping-drains
    )

    assert done.answer["verdict"] == "safe"
    assert [group["fewest_running"] > 0 for group in done.answer["groups"]] == [True] * 3
    assert "node.pool = gpus" in done.stderr


def test_a_constraint_that_no_made_up_node_meets_is_inconclusive(rehearse):
    done = rehearse(job("odd", 2, Constraints=must("${meta.a}", "${meta.b}")), "--nodes=1")

    assert done.answer["verdict"] == "inconclusive"
    assert "--fleet" in done.answer["not_modelled"][0]


def test_a_described_fleet(rehearse):
    volume = {"Volumes": {"data": {"Name": "data", "Type": "host", "Source": "pgdata"}}}
    jobs = job("db", group=volume), job("huge", tasks=[task(cpu=9000)])

    done = rehearse(*jobs, "--fleet", SAMPLES / "fleet-v1.yaml", "--drain=db")

    assert "missing compatible host volumes" in done.found["db"]["unplaceable"]
    assert "even before the drain: cpu is exhausted" in done.found["huge"]["unplaceable"]


def test_a_stored_snapshot_with_a_new_job_through_an_upgrade(rehearse):
    modern = job("modern", 2, Constraints=must("${attr.nomad.version}", "< 1.10", "version"))

    done = rehearse(
        "--from", SAMPLES / "snapshot-v1.json", modern, "--rolling", "--upgrade-from=1.9.7", "--nomad=1.11.3"
    )

    assert {name: set(found) for name, found in done.found.items() if found} == {
        "modern": {"outage", "unplaceable", "holds-drain"},
        "single": {"outage"},
    }


def test_every_report_has_the_verdict_and_keeps_names_as_text(drainproof, tmp_path):
    name = "<script>|\x1b[31m"
    path = saved(tmp_path, job("odd", group={"Name": name}))

    done = drainproof("rehearse", path, "--artifacts", "out", env={"GITHUB_STEP_SUMMARY": "summary.md"})

    page, summary = (tmp_path / "out/report.html").read_text(), (tmp_path / "summary.md").read_text()
    assert all("UNSAFE" in text and "outage" in text for text in (done.stdout, page, summary))
    assert "\x1b" not in done.stdout
    assert "<script>" not in page + summary
    assert "Timeline of" in page
    assert ElementTree.parse(tmp_path / "out/junit.xml").getroot().get("failures") == "2"


def test_a_job_that_the_server_refuses(drainproof, tmp_path):
    done = drainproof("rehearse", saved(tmp_path, job("twice", tasks=[task(), task()])))

    assert done.returncode == 2
    assert "twice.json" in done.stderr
    assert "redefines 'app'" in done.stderr
