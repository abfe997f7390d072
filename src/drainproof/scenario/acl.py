"""Tokens for a scenario that runs with the `secure` profile."""

from drainproof.backends.base import Capability
from drainproof.errors import BadInput
from drainproof.nomad.api.acl_api import AclApi, Token
from drainproof.nomad.visiting.permissions import Permissions
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.job import Job
from drainproof.support.durations import Duration, seconds


class Acl:
    def __init__(self, cluster: Cluster) -> None:
        cluster._context.backend.require(Capability.OWN_CLUSTER)
        if not cluster._context.backend.profile.acl:
            raise BadInput('tokens need a cluster with ACLs: use @pytest.mark.nomad(profile="secure")')
        self._http = cluster._context.api.http
        self._api = AclApi(self._http)

    def token(self, rules: str, ttl: Duration | None = None) -> Token:
        """Makes a token, and returns it with its `secret` and its `accessor`.

        Args:
            rules: Its policy, in HCL.
            ttl: How long it lasts, in seconds or as "1m". None means for ever.

        Example: `node.drain(token=Acl(cluster).token('node { policy = "write" }').secret)`
        """
        return self._api.create_token(rules, seconds(ttl) if ttl else None)

    def revoke(self, token: Token) -> None:
        """Deletes a token that `token` made."""
        self._api.revoke(token)

    def accepts(self, token: Token) -> bool:
        """Returns whether the token may read nodes now."""
        return Permissions(self._http.with_token(token.secret)).may_read_nodes()

    def grant(self, job: Job, rules: str) -> None:
        """Gives the policy `rules`, in HCL, to the workload identities of the job's tasks."""
        self._api.create_policy(rules, job=job.id, namespace=job.namespace)
