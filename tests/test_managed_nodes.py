"""`managed_nodes` as a script uses it: outside any scenario, with a token that is not a management one."""

import pytest
from staging import staging

from drainproof import BadInput, managed_nodes

NODE_WRITE = 'node { policy = "write" }\n'
DRAINER = NODE_WRITE + 'namespace "*" { capabilities = ["read-job"] }'


def test_a_script_drains_only_after_success_and_waits_for_every_namespace(nomad, monkeypatch):
    with staging(nomad, clients=1) as cluster:
        cluster.run_stranger("client-1", namespace="payments", stop_seconds=3)
        for name, value in (cluster.environment(NODE_WRITE) | {"NOMAD_ADDR": cluster.address}).items():
            monkeypatch.setenv(name, value)
        settings = {"drain_on_exit": True, "deadline": "100ms", "meta": {"by": "script"}}

        with pytest.raises(BadInput, match="needs read-job"), managed_nodes("pool=default", **settings):
            pytest.fail("a token that sees no work would take the node for empty")
        with pytest.raises(KeyError), managed_nodes("pool=default", token=cluster.token(DRAINER), **settings):
            raise KeyError
        assert (cluster.node("client-1").eligible, cluster.node("client-1").last_drain) == (True, None)

        with managed_nodes("pool=default", token=lambda: cluster.token(DRAINER), **settings) as (node,):
            assert (node.name, node.registered, node.eligible) == ("client-1", True, True)

        assert cluster.work_on("client-1") == []
        assert cluster.node("client-1").last_drain.meta == {"by": "script"}


@pytest.mark.parametrize(
    ("filters", "settings", "complaint"),
    [
        ([], {}, "needs a filter"),
        ([[]], {}, "at least one KEY=VALUE"),
        (["name=a"], {}, "needs an `address`"),
        (["name=a"], {"deadline": 0}, "above zero"),
        (["name=a"], {"timeout": "soon"}, "not a duration"),
    ],
)
def test_bad_arguments_are_refused_on_entry(filters, settings, complaint):
    with pytest.raises(BadInput, match=complaint), managed_nodes(*filters, **settings):
        pytest.fail("it was entered")
