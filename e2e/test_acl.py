"""Under ACLs and mutual TLS, only those who may drain can, and a drain still does all its work."""

import pytest

from drainproof import Acl, NomadError, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=1, profile="secure", exercises="stays-closed", seconds=4)

NODE_READ = 'node { policy = "read" }'
NODE_WRITE = 'node { policy = "write" }'
SHORT_TOKENS = {"acl": {"token_min_expiration_ttl": "1s"}}


def data_of(cluster, allocation):
    eventually(lambda: cluster.life_of(allocation).task.noted("written"), what="the task's data")
    return cluster.read_files(allocation, "alloc/data")


def check_refused(node, secret, via="api"):
    with promise("drain-is-refused"):
        try:
            node.drain(token=secret, via=via)
        except NomadError as refusal:
            assert "Permission denied" in str(refusal) or "token expired" in str(refusal)
        else:
            raise AssertionError("Nomad took the drain")
        assert "Node drain strategy set" not in node.events()


@pytest.mark.nomad(exercises="no-panic")
@pytest.mark.parametrize("via", ["api", "cli"])
def test_a_token_without_node_write_cannot_drain(cluster, via):
    acl = Acl(cluster)
    token = acl.token(NODE_READ + '\nnamespace "*" { policy = "write" }')
    with premise("the token is valid"):
        assert acl.accepts(token)

    check_refused(*cluster.nodes, token.secret, via)


def test_a_token_with_node_write_drains_and_is_named(cluster):
    (node,) = cluster.nodes
    cluster.run("service", on=node).wait_healthy()
    token = Acl(cluster).token(NODE_WRITE)

    with promise("drain-is-allowed"):
        drain = node.drain(token=token.secret)

    drain.wait_complete()
    with promise("drain-names-its-token"):
        assert node.last_drain
        assert node.last_drain.accessor_id.removeprefix("token:") == token.accessor


@pytest.mark.nomad(since=["1.4.0"], server_config=SHORT_TOKENS, exercises="no-panic", seconds=7)
def test_an_expired_token_is_refused(cluster):
    acl = Acl(cluster)
    token = acl.token(NODE_WRITE, ttl=3)
    with premise("the token was valid at first"):
        assert acl.accepts(token)
    with promise("token-expires"):
        eventually(lambda: not acl.accepts(token))

    check_refused(*cluster.nodes, token.secret)


@pytest.mark.nomad(clients=2, since=["1.5.0"], seconds=6)
def test_a_workload_identity_can_drain(cluster):
    home, target = cluster.nodes
    job = cluster.run("identity", on=home)
    Acl(cluster).grant(job, NODE_WRITE)
    identity = data_of(cluster, *job.wait_healthy())["identity"].decode()

    with promise("workload-identity-drains"):
        drain = target.drain(token=identity)
        assert "Node drain strategy set" in target.events()

    drain.wait_complete()


@pytest.mark.nomad(clients=2, exercises="disk-follows", seconds=8)
@pytest.mark.parametrize("sticky", [True, False], ids=["sticky", "not-sticky"])
def test_a_disk_migrates_under_tls_and_acls(cluster, sticky):
    source, spare = cluster.nodes
    job = cluster.run("stateful", on=source, migrate=True, sticky=sticky)
    written = data_of(cluster, *job.wait_healthy(on=source))
    with premise("the task wrote files"):
        assert written

    source.drain().wait_complete()

    found = data_of(cluster, *job.wait_healthy(on=spare))
    with promise("data-follows-under-acls"):
        assert [path for path, content in written.items() if found.get(path) != content] == []


@pytest.mark.nomad(exercises="stays-closed")
def test_a_token_without_node_write_can_neither_cancel_a_drain_nor_reopen_a_node(cluster):
    (node,) = cluster.nodes
    reader = Acl(cluster).token(NODE_READ).secret
    work = cluster.run("batch")
    work.wait_healthy()
    drain = node.drain()

    with promise("reopening-is-refused"):
        with pytest.raises(NomadError, match="Permission denied"):
            drain.cancel(token=reader)
        work.stop()
        drain.wait_complete()
        with pytest.raises(NomadError, match="Permission denied"):
            node.set_eligible(True, token=reader)
