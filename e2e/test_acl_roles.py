"""`nomad node drain -self` asks the node's own agent, which must read a token's roles as the servers do."""

import re

import pytest

from drainproof import promise

pytestmark = pytest.mark.nomad(
    clients=1, profile="secure", needs=["own-cluster"], since="1.4.0", exercises="stays-closed", seconds=6
)

MAY_DRAIN_ITSELF = 'node { policy = "write" }\nagent { policy = "read" }'


def token_with_roles(cluster, folder, **roles):
    """Returns the secret of a token with these roles, each a list of policies that allow the drain."""
    rules = folder / "policy.hcl"
    rules.write_text(MAY_DRAIN_ITSELF)
    for policy in {policy for policies in roles.values() for policy in policies}:
        cluster.cli("acl", "policy", "apply", policy, str(rules)).check()
    for role, policies in roles.items():
        cluster.cli("acl", "role", "create", f"-name={role}", *(f"-policy={p}" for p in policies)).check()
    answer = cluster.cli("acl", "token", "create", *(f"-role-name={role}" for role in roles)).check()
    return re.search(r"Secret ID\s*= (\S+)", answer)[1]


def check_drains_itself(cluster, secret, name):
    (node,) = cluster.nodes
    with promise("servers-honour-roles"):
        node.set_eligible(False, via="cli", token=secret)
    drain = node.next_drain()

    result = cluster.cli("node", "drain", "-enable", "-yes", "-self", f"-token={secret}", on=node).wait()

    with promise(name):
        assert "Permission denied" not in result.output, result.output
    assert result.exit_code == 0, result.output
    drain.wait_complete()


def test_a_token_whose_roles_share_a_policy_can_drain_its_own_node(cluster, tmp_path):
    secret = token_with_roles(cluster, tmp_path, operator=["drain"], standby=["drain"])

    check_drains_itself(cluster, secret, "roles-may-share-a-policy")


def test_a_token_whose_role_names_a_deleted_policy_can_drain_its_own_node(cluster, tmp_path):
    secret = token_with_roles(cluster, tmp_path, operator=["drain", "retired"])

    cluster.cli("acl", "policy", "delete", "retired").check()

    check_drains_itself(cluster, secret, "role-may-name-a-deleted-policy")
