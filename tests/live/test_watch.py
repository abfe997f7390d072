"""`watch`, beside drains that it did not start."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from estates import SECOND, job, listed, must, saved, server
from staging import assert_nowhere

from drainproof import eventually
from drainproof.history import file
from drainproof.judging.results import Run

SECRETIVE = """
job "secretive" {
  group "a<b>\\u001b[31m" {
    meta { password = "meta-hunter2" }
    update { min_healthy_time = "0s" }
    migrate { min_healthy_time = "0s" }
    task "app" {
      driver = "raw_exec"
      env { PASSWORD = "env-hunter2" }
      template {
        data        = "template-hunter2"
        destination = "local/file"
      }
      config {
        command = "/bin/sh"
        args    = ["-c", "exec sleep 3600 # argument-hunter2"]
      }
    }
  }
}
"""


def drain_with_the_cli(cluster, node):
    cluster.cli("node", "drain", "-enable", "-yes", "-detach", node.id).check()


def only_result(watcher):
    (result,) = Run.load(watcher.artifacts).results
    return result


@pytest.mark.parametrize(("version", "status"), [("1.5.0", 1), ("1.11.3", 0)])
def test_it_is_red_on_1_5_0_and_green_on_1_11_3(start, watch, drainproof, version, status):
    cluster = start(version, clients=2)
    source, _ = cluster.nodes
    job = cluster.run("stubborn", on=source, kill_timeout="4s")
    job.wait_healthy()
    watcher = watch(source.name, "--known-issues", "fail")

    drain_with_the_cli(cluster, source)

    assert watcher.finish() == status
    result = only_result(watcher)
    assert result.judgement.known_issues == ["14348"] * status
    assert result.judgement.verdicts["complete-means-stopped"] == ("broken" if status else "held")
    assert "was marked for migration" in watcher.output
    (group,) = result.figures.groups
    assert (group.job, group.count, group.fewest_running) == (job.id, 1, 0)
    assert group.outage > 0
    assert group.name in (watcher.artifacts / "report.html").read_text()
    assert (watcher.artifacts / "junit.xml").exists()
    assert drainproof("check", watcher.artifacts, "--known-issues", "fail").returncode == status


def test_it_joins_half_way_and_follows_every_namespace(start, watch):
    cluster = start(clients=2)
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, count=3)
    twin = job.copy_to("payments", on=source, count=2)
    job.wait_healthy()
    twin.wait_healthy()
    spare.set_eligible(False)
    source.drain()
    eventually(lambda: job.blocked() and twin.blocked())

    watcher = watch(source.name, NOMAD_NAMESPACE="default")
    watcher.wait_for("no-room")
    job.stop_allocation(job.running()[0], skip_delay=True)
    job.wait_running(count=1)
    spare.set_eligible(True)

    assert watcher.finish() == 0
    result = only_result(watcher)
    assert result.judgement.outcome == "passed"
    assert [(g.namespace, g.count, g.fewest_running) for g in result.figures.groups] == [
        ("default", 3, 1),
        ("payments", 2, 1),
    ]


def test_a_purged_allocation_is_not_taken_to_outlive_the_drain(start, watch):
    cluster = start(clients=2)
    source, _ = cluster.nodes
    job = cluster.run("stubborn", on=source, kill_timeout="20s")
    job.wait_healthy()
    watcher = watch(source.name)
    source.drain(deadline=1).wait_complete()
    job.wait_stopping(on=source)

    job.stop(purge=True)
    source.drain().wait_complete()

    assert watcher.finish() == 0
    assert watcher.output.index("ended as removed") < watcher.output.rindex("reports its drain complete")


def test_a_jobs_secrets_stay_out_and_its_names_stay_text(start, watch, tmp_path):
    cluster = start(clients=2)
    source, _ = cluster.nodes
    (tmp_path / "job.hcl").write_text(SECRETIVE)
    cluster.run(tmp_path / "job.hcl", on=source).wait_healthy()
    watcher = watch()
    drain_with_the_cli(cluster, source)
    watcher.wait_for("is healthy")

    assert watcher.finish(interrupt=True) == 0
    assert_nowhere("hunter2", watcher.artifacts, watcher.output)
    assert "a<b>" in watcher.output
    assert "\x1b" not in watcher.output
    assert "a<b>" not in (watcher.artifacts / "report.html").read_text()


def test_seeing_no_drain_is_not_a_pass(start, drainproof, tmp_path):
    start(clients=1)

    done = drainproof("watch", "--duration", "1s", "--artifacts", tmp_path / "out")

    assert (done.returncode, "no drain was seen" in done.stdout) == (3, True)
    assert json.loads((tmp_path / "out" / "results.json").read_text())["results"]


def test_an_unfinished_drain_is_not_a_pass_and_a_lost_terminal_loses_no_recording(start, watch, tmp_path):
    cluster = start(clients=1)
    (node,) = cluster.nodes
    single, pair = cluster.run("service"), cluster.run("service", count=2)
    single.wait_healthy()
    pair.wait_healthy()
    terminal, line = pty.openpty()

    def begin(name, output):
        command = [sys.executable, "-P", "-m", "drainproof", "watch", "--artifacts", tmp_path / name]
        return subprocess.Popen([*command, "--duration", "1m"], stdout=output, stderr=output)

    outputs = {"hung-up": subprocess.PIPE, "piped": subprocess.PIPE, "closed": line}
    lost = {name: begin(name, output) for name, output in outputs.items()}
    assert lost["hung-up"].stdout.readline() and lost["piped"].stdout.readline() and os.read(terminal, 100)
    watcher = watch(node.name)
    node.drain()
    assert any(b"was told to stop" in said for said in lost["hung-up"].stdout)
    lost["hung-up"].send_signal(signal.SIGHUP)
    lost["piped"].stdout.close()
    os.close(terminal)
    os.close(line)
    single.wait_ended()
    pair.stop_allocation(pair.running()[0])

    for name, process in lost.items():
        with process:
            assert process.wait(30) == 3
        assert (tmp_path / name / "watch-1" / file.NAME).exists()
    assert f"{node.name} was still draining" in Run.load(tmp_path / "hung-up").results[0].judgement.reason
    assert watcher.finish() == 3
    assert f"{single.id}.app was down" in watcher.output
    assert f"only 0 of 2 of {pair.id}.app had a node" in watcher.output


def test_a_probe_shows_what_the_drain_cost_its_callers(start, watch):
    cluster = start(clients=2)
    source, _ = cluster.nodes
    job = cluster.run("web", on=source, count=1, shutdown_delay=0, python=sys.executable)
    with job.traffic(warm_up=30):
        url = f"http://{job.services()[0].address}/"
    job.wait_healthy()
    watcher = watch(source.name, "--probe", f"{url}?key=hunter2")

    drain_with_the_cli(cluster, source)

    assert watcher.finish() == 0
    figures = {figure.name: figure.value for figure in only_result(watcher).figures.measured}
    answered, failed = figures["answered requests"], figures["failed requests"]
    assert min(answered, failed, figures["unanswered time"]) > 0
    assert f"{url}: {answered:g} answered, {failed:g} failed, none answered for" in watcher.output
    assert_nowhere("hunter2", watcher.artifacts, watcher.output)


def test_an_outage_lasts_until_the_checks_pass_and_a_system_job_can_have_one(start, watch, tmp_path):
    cluster = start(clients=2)
    source, _ = cluster.nodes
    slow = {"tasks": [server(boot=4)], "group": listed(checked=True, ShutdownDelay=2 * SECOND)}
    unchecked = job("unchecked", **slow)
    unchecked["TaskGroups"][0]["Migrate"]["HealthCheck"] = "task_states"
    started = [cluster.run(saved(tmp_path, spec), on=source) for spec in (job("checked", **slow), unchecked)]
    pinned = job("pinned", type="system", Constraints=must("${node.unique.name}", source.name))
    eventually(cluster.run(saved(tmp_path, pinned)).running)
    for each in *started, cluster.run(saved(tmp_path, job("everywhere", type="system"))):
        each.wait_healthy()
    watcher = watch(source.name)

    drain_with_the_cli(cluster, source)

    assert watcher.finish() == 3
    groups = {group.job.partition("-")[0]: group for group in only_result(watcher).figures.groups}
    assert {name: group.stays_down for name, group in groups.items()} == {
        "checked": False,
        "unchecked": False,
        "pinned": True,
    }
    assert groups["checked"].outage > 6 < groups["unchecked"].outage
