"""Tokens for a scenario that runs with the `secure` profile."""

from drainproof import redaction
from drainproof.backends.base import Capability
from drainproof.durations import Duration, seconds
from drainproof.nomad.acl_api import AclApi, Token
from drainproof.nomad.permissions import Permissions
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.job import Job
from drainproof.scenario.waits import eventually


class Acl:
    def __init__(self, cluster: Cluster) -> None:
        cluster._context.backend.require(Capability.OWN_CLUSTER)
        self._cluster = cluster
        self._http = cluster._context.api.http
        self._api = AclApi(self._http)

    def token(self, rules: str, ttl: Duration | None = None) -> Token:
        return self._api.create_token(rules, seconds(ttl) if ttl else None)

    def revoke(self, token: Token) -> None:
        self._api.revoke(token)

    def accepts(self, token: Token) -> bool:
        """For a token that may read nodes."""
        return Permissions(self._http.with_token(token.secret)).may_read_nodes()

    def identity_of(self, job: Job, rules: str) -> str:
        """Grants `rules` to the bundled `identity` job, and returns its workload identity."""
        self._api.create_policy(rules, job=job.id, namespace=job.namespace)
        (allocation,) = job.wait_healthy()
        eventually(
            lambda: self._cluster.life_of(allocation).task.noted("written"), what="the task's identity"
        )
        return redaction.protect(self._cluster.read_files(allocation, "alloc/data")["identity"].decode())
