"""`--attach`, against real clusters on which a mistake would show."""

import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import trustme
from staging import SMALLEST_POLICY, assert_nowhere, await_file, running, staging

from drainproof import BadInput, Inconclusive, NomadError, eventually
from drainproof.backends import credentials
from drainproof.backends.attached.attachment import Attachment
from drainproof.backends.attached.backend import AttachedBackend
from drainproof.backends.profile import Profile
from drainproof.backends.settings import Settings
from drainproof.errors import DrainproofError, Unsupported
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.command_line import cli
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.nomad.visiting import contact
from drainproof.nomad.visiting.node_filter import NodeFilter
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs
from drainproof.support import places

DRAIN = DrainRequest(deadline=3600)

STOPS_MID_DRAIN = """
import pathlib, time

def test_it(cluster):
    source, spare = cluster.nodes
    cluster.run("system").wait_healthy()
    cluster.run("parent", kind="parameterized", seconds=3600).launch(on=source).wait_running()
    spare.set_eligible(False)
    source.drain(via="cli")
    pathlib.Path("draining").touch()
    time.sleep(600)
"""


def attachment_to(cluster, monkeypatch, names, rules=SMALLEST_POLICY, evict_others=False, **variables):
    for name, value in (cluster.environment(rules) | variables).items():
        monkeypatch.setenv(name, value)
    return Attachment(contact.endpoint_at(cluster.address), NodeFilter.parse(f"name={names}"), evict_others)


def started(nomad, attachment):
    backend = AttachedBackend(nomad, Profile(clients=1), attachment, "unused")
    try:
        backend.start(60)
    except BaseException:
        backend.close(keep=False)
        raise
    return backend


def drain(backend, node_id):
    backend.permit(cli.drain_arguments(node_id, DRAIN))
    backend.api.drain(node_id, DRAIN)


def test_the_core_suites_pass_through_the_smallest_policy(nomad, drainproof, tmp_path, state_dir):
    with staging(nomad, clients=3) as cluster:
        stranger = cluster.run_stranger("client-3")
        env = cluster.environment()
        sloppy = cluster.address.removeprefix("https://") + "/"
        chosen = "--drain-nodes", "name=client-1,client-2", "--drain-nodes", "attr.kernel.name=linux,darwin"

        done = drainproof(
            "run", "-m", "core", "--attach", sloppy, *chosen, "--artifacts", "out", env=env, timeout=600
        )

        assert "6 passed, 0 failed, 0 known, 0 skipped, 0 inconclusive" in done.output, done.output
        assert cluster.jobs() == ["stranger"]
        assert [cluster.node(name).eligible for name in cluster.ids] == [True, True, True]
        assert cluster.node("client-3").last_drain is None
        assert not list(state_dir.glob("attached-*"))
    assert_nowhere(env["NOMAD_TOKEN"], tmp_path, done.output)
    histories = [path.read_text() for path in tmp_path.glob("out/*/history.jsonl")]
    assert len(histories) == 6
    for history in histories:
        assert stranger.id not in history
        assert stranger.node_id not in history
        assert json.loads(history.partition("\n")[0])["clock_skew"] > 0


def test_clean_finishes_after_a_run_is_killed_mid_drain(nomad, drainproof, tmp_path, state_dir):
    (tmp_path / "test_it.py").write_text(STOPS_MID_DRAIN)
    with staging(nomad, clients=4) as cluster:
        stranger = cluster.run_stranger("client-4")
        cluster.api.set_eligible(cluster.ids["client-1"], False)
        untouched = {name: cluster.api.node_events(cluster.ids[name]) for name in ("client-1", "client-4")}
        env, options = cluster.environment(), cluster.attach("client-1,client-2,client-3")
        with running(tmp_path, "test_it.py", *options, env=env) as run:
            await_file(run, tmp_path / "draining")
            assert "Nothing to clean" in drainproof("clean", env=env).output
        assert cluster.node("client-2").drain
        assert not cluster.node("client-3").eligible
        assert len(cluster.jobs()) == 6  # the stranger's, two holds, and three of ours
        assert_nowhere(env["NOMAD_TOKEN"], state_dir, "")

        without_token = drainproof("clean")
        done = drainproof("clean", env=env)

        assert (without_token.returncode, done.returncode) == (3, 0), without_token.output + done.output
        assert "NOMAD_TOKEN" in without_token.output
        assert cluster.jobs() == ["stranger"]
        assert [(a.id, a.live) for name in cluster.ids for a in cluster.work_on(name)] == [
            (stranger.id, True)
        ]
        assert [cluster.node(name).eligible for name in cluster.ids] == [False, True, True, True]
        assert not any(cluster.node(name).drain for name in cluster.ids)
        assert {name: cluster.api.node_events(cluster.ids[name]) for name in untouched} == untouched
        assert not list(state_dir.glob("attached-*"))


def test_each_missing_permission_is_named(nomad, monkeypatch):
    without = {
        'node { policy = "write" }': SMALLEST_POLICY.replace('"write"', '"read"'),
        'submit-job in the namespace "default"': SMALLEST_POLICY.replace('"submit-job", ', ""),
        'dispatch-job in the namespace "default"': SMALLEST_POLICY.replace('"dispatch-job", ', ""),
        'read-fs in the namespace "default"': SMALLEST_POLICY.replace(', "read-fs"', ""),
        'read-job in the namespace "default"': SMALLEST_POLICY.replace('"read-job", ', ""),
        'list-jobs in the namespace "default"': SMALLEST_POLICY.replace('"list-jobs", ', "", 1),
        'read-job in the namespace "*"': SMALLEST_POLICY.replace(', "read-job"]', "]"),
        'list-jobs in the namespace "*"': SMALLEST_POLICY.replace('"list-jobs", "read-job"]', '"read-job"]'),
        'read-job in the namespace "bank-*"': SMALLEST_POLICY + 'namespace "bank-*" { policy = "deny" }',
    }
    with staging(nomad, clients=1) as cluster:
        assert attachment_to(cluster, monkeypatch, "client-1").check() == nomad.version
        for permission, rules in without.items():
            with pytest.raises(BadInput) as refusal:
                attachment_to(cluster, monkeypatch, "client-1", rules).check()
            assert str(refusal.value).startswith(f"the token lacks {permission}. ")
        assert cluster.jobs() == []


def test_a_wrong_ca_token_or_address_is_explained(nomad, drainproof, tmp_path, monkeypatch):
    wrong_token, other_ca = "0badc0de-0000-4000-8000-000000000000", str(credentials.issue(tmp_path).ca)
    with staging(nomad, clients=1) as cluster, closing(socket.socket()) as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and never listening
        env, dead = cluster.environment(), f"127.0.0.1:{closed.getsockname()[1]}"
        for address, changes, advice in (
            (cluster.address, {"NOMAD_CACERT": other_ca}, "not trusted: check NOMAD_CACERT"),
            (cluster.address, {"NOMAD_TOKEN": wrong_token}, "does not know the token"),
            (dead, {}, f"cannot use Nomad at https://{dead}: check the address"),
        ):
            done = drainproof("run", *cluster.attach("client-1"), "--attach", address, env=env | changes)
            assert (done.returncode, advice in done.output) == (4, True), done.output
            assert (env | changes)["NOMAD_TOKEN"] not in done.output
        for changes, advice in (
            ({"NOMAD_TOKEN": ""}, "wants a token"),
            ({"NOMAD_TLS_SERVER_NAME": "other.example"}, "set NOMAD_TLS_SERVER_NAME"),
            ({"NOMAD_CLIENT_CERT": "", "NOMAD_CLIENT_KEY": ""}, "check NOMAD_CLIENT_CERT"),
            ({"NOMAD_REGION": "mars"}, "check NOMAD_REGION"),
        ):
            with monkeypatch.context() as patch, pytest.raises(DrainproofError, match=advice):
                attachment_to(cluster, patch, "client-1", **changes).check()


def test_busy_draining_and_held_nodes_are_refused(nomad, monkeypatch):
    with staging(nomad, clients=2) as cluster:
        cluster.run_stranger("client-2", namespace="payments", job="batch")
        with pytest.raises(Inconclusive, match=r"client-2 runs 1 allocation.*--evict-others"):
            attachment_to(cluster, monkeypatch, "client-1,client-2").check()
        assert attachment_to(cluster, monkeypatch, "client-2", evict_others=True).check()

        cluster.api.drain(cluster.ids["client-2"], DRAIN)
        with pytest.raises(Inconclusive, match="client-2 is already draining"):
            attachment_to(cluster, monkeypatch, "client-2", evict_others=True).check()
        with pytest.raises(BadInput, match=r"no live node .* has name=client-9"):
            attachment_to(cluster, monkeypatch, "client-9").check()

        first = started(nomad, attachment_to(cluster, monkeypatch, "client-1"))
        in_payments = SMALLEST_POLICY.replace('"default"', '"payments"')
        for namespace, rules in ("default", SMALLEST_POLICY), ("payments", in_payments):
            second = attachment_to(cluster, monkeypatch, "client-1", rules, NOMAD_NAMESPACE=namespace)
            with pytest.raises(Inconclusive, match="client-1 is held by another run"):
                second.check()
            with monkeypatch.context() as patch:  # as if both had looked at the same moment
                patch.setattr(Attachment, "usable_nodes", lambda _: list(first._used.values()))
                with pytest.raises(Inconclusive, match="client-1 is held by another run"):
                    started(nomad, second)
            assert len(cluster.jobs()) == 2
        first.close(keep=False)
        assert cluster.jobs() == ["stranger"]


def test_a_scenario_cannot_reach_what_is_not_ours(nomad, monkeypatch):
    with staging(nomad, clients=2) as cluster:
        ours, theirs = cluster.ids.values()
        backend = started(nomad, attachment_to(cluster, monkeypatch, "client-1"))
        for words in (
            f"node drain -enable {theirs}",
            f"node drain -enable -m {ours} {theirs}",
            f"node drain -enable {ours[:2]}",
            f"node drain -enable -self {ours}",
            f"node drain -enable -region=other {ours}",
            f"node eligibility -disable {theirs}",
            "job stop stranger",
            "system gc",
        ):
            with pytest.raises(Unsupported, match="without --attach"):
                backend.permit(words.split())
        backend.permit(["node", "status", theirs])

        spec = JobSpec.parse(nomad.path, places.JOBS / "discoverable.nomad.hcl", {})
        spec.rename("discoverable-abc123")
        spec.move_to(datacenters=["elsewhere"], namespace="payments")
        backend.admit(spec, bundled=False)
        assert (spec.namespace, spec.allows(ours), spec.allows(theirs)) == ("default", True, False)
        assert spec.data["TaskGroups"][0]["Services"][0]["Name"] == "discoverable-abc123"
        spec.data["TaskGroups"][0]["Volumes"] = {"data": {"Type": "host", "Source": "database"}}
        with pytest.raises(Unsupported, match="a volume"):
            backend.admit(spec, bundled=False)

        stranger = cluster.run_stranger("client-1")  # it arrives after the first look
        with pytest.raises(Inconclusive, match="someone else's"):
            drain(backend, ours)
        backend.close(keep=False)
        assert [(a.id, a.live) for a in cluster.work_on("client-1")] == [(stranger.id, True)]


def test_what_an_operator_does_after_us_is_left_alone(nomad, monkeypatch):
    with staging(nomad, clients=1) as cluster:
        (node_id,) = cluster.ids.values()
        backend = started(nomad, attachment_to(cluster, monkeypatch, "client-1"))
        drain(backend, node_id)
        eventually(lambda: not cluster.node("client-1").drain)

        cluster.api.drain(node_id, DRAIN)

        with pytest.raises(Inconclusive, match="someone else has"):
            backend.permit(cli.eligibility_arguments(node_id, True))
        with pytest.warns(UserWarning, match="client-1 stays as it is"):
            backend.close(keep=False)
        assert (cluster.node("client-1").eligible, cluster.jobs()) == (False, [])


@pytest.mark.parametrize("last_request", ["refused", "changes nothing"])
def test_an_operators_drain_is_left_alone_after_a_request_of_ours_that_did_nothing(
    nomad, tmp_path, last_request
):
    with staging(nomad, clients=1, secure=False) as cluster:
        attachment = Attachment(contact.endpoint_at(cluster.address), NodeFilter.parse("name=client-1"))
        trial = Trial("test", Settings(attachment=attachment), nomad, Needs(clients=1), tmp_path)
        with pytest.warns(UserWarning, match="client-1 stays as it is"), closing(trial):
            ours = trial.start()
            (node,) = ours.nodes
            if last_request == "refused":
                ours.run("batch", on=node).wait_healthy()
                node.drain()
                with pytest.raises(NomadError, match="while it is draining"):
                    node.set_eligible(True)
            else:
                node.set_eligible(True)

            cluster.api.drain(node.id, DRAIN)

        assert not cluster.node("client-1").eligible


def test_a_namespace_that_forbids_a_driver_is_respected(nomad, monkeypatch):
    with staging(nomad, clients=1) as cluster:
        limits = {"Name": "default", "Capabilities": {"DisabledTaskDrivers": ["raw_exec"]}}
        cluster.api.http.put("namespace", "default", body=limits)
        backend = started(nomad, attachment_to(cluster, monkeypatch, "client-1"))

        with pytest.raises(Unsupported, match="in its namespace"):
            backend.admit(JobSpec.parse(nomad.path, places.JOBS / "service.nomad.hcl", {}), bundled=True)
        backend.close(keep=False)


@pytest.mark.parametrize("setting", ["ca_cert", "ca_path"])
def test_an_intermediate_authority_is_trusted_without_its_root(tmp_path, setting):
    authority, file = trustme.CA().create_child_ca(), tmp_path / "nested" / "ca.pem"
    file.parent.mkdir()
    authority.cert_pem.write_to_path(file)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("nomad.test").configure_cert(serving)
    endpoint = Endpoint(
        address="https://nomad.test", **{setting: str(file if setting == "ca_cert" else tmp_path)}
    )

    near, far = socket.socketpair()
    with ThreadPoolExecutor() as pool:
        served = pool.submit(serving.wrap_socket, far, server_side=True)
        with endpoint.tls_context().wrap_socket(near, server_hostname="nomad.test") as link, served.result():
            assert link.getpeercert()["subjectAltName"] == (("DNS", "nomad.test"),)


def test_clean_opens_the_sample_ledger(nomad, drainproof, state_dir):
    sample = (Path(__file__).parent / "samples" / "ledger-attached-v1.jsonl").read_text()
    node_id = json.loads(sample.splitlines()[1])["hold"]
    with staging(nomad, clients=1, secure=False) as cluster:
        cluster.backend.await_agent(name := cluster.backend.add_client({}, node_id), 60)
        cluster.api.set_eligible(node_id, False)
        (state_dir / "attached-sample.jsonl").write_text(
            sample.replace("http://127.0.0.1:0", cluster.address)
        )

        assert drainproof("clean").returncode == 0
        assert cluster.node(name).eligible


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--attach 127.0.0.1:0", "--attach needs --drain-nodes"),
        ("--drain-nodes name=a", "need --attach"),
        ("--attach 127.0.0.1:0 --drain-nodes nmae=a", "did you mean 'name'"),
        ("--attach 127.0.0.1:0 --drain-nodes name=a --cluster dev", "not for --attach"),
        ("--attach 127.0.0.1:0 --drain-nodes name=a -n2", "one at a time"),
    ],
)
def test_options_that_do_not_fit_are_refused(drainproof, arguments, complaint):
    done = drainproof("run", "-n0", *arguments.split())
    assert (done.returncode, complaint in done.output) == (4, True), done.output


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("nomad.example", "http://nomad.example:4646"),
        (" HTTPS://nomad.example/ ", "https://nomad.example"),
        ("[::1]:5000/nomad/", "http://[::1]:5000/nomad"),
    ],
)
def test_addresses_are_read_as_people_type_them(typed, meant):
    assert contact.endpoint_at(typed).address == meant


@pytest.mark.parametrize("typed", ["", "ftp://x", "x:port", "https://me:secret@x"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(BadInput, match="address") as refusal:
        contact.endpoint_at(typed)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("terms", "matches"),
    [
        (["name=a, web-1"], True),
        (["Name=web-1", "meta.Rack=r1"], True),
        (["name=web-1", "meta.Rack=r2"], False),
        (["name=web"], False),
        (["meta.missing=r1"], False),
        (["id=ABCDEF01"], True),
        (["id=abcd"], False),
    ],
)
def test_node_filters(terms, matches):
    labels = {"id": "abcdef01-2345", "name": "web-1", "meta.Rack": "r1"}
    assert NodeFilter.parse(terms).matches(labels) is matches


@pytest.mark.parametrize("term", ["", "web-1", "class=", "name=a,", "meta.=x", "meta=x"])
def test_a_filter_that_could_match_by_accident_is_refused(term):
    with pytest.raises(BadInput, match="node filter"):
        NodeFilter.parse(term)


HELD_BY_A_STRANGER = """
import pytest

@pytest.mark.nomad(clients=1)
def test_drain(cluster):
    cluster.nodes[0].drain().wait_complete(timeout=2)
"""


def test_a_drain_that_a_stranger_holds_is_inconclusive_and_names_it(nomad, drainproof, tmp_path):
    (tmp_path / "test_mine.py").write_text(HELD_BY_A_STRANGER)
    with staging(nomad, clients=1) as cluster:
        stranger = cluster.run_stranger("client-1", job="batch")
        arguments = [*cluster.attach("client-1"), "--evict-others", "--nomad", nomad.path]
        done = drainproof("run", "test_mine.py", *arguments, env=cluster.environment())

    assert "0 failed, 0 known, 0 skipped, 1 inconclusive" in done.output
    assert f"held by work that is not ours: {stranger.name} ({stranger.id[:8]})" in done.output
