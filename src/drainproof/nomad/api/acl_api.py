"""The calls to Nomad's HTTP API that make ACL policies and tokens."""

import os
from dataclasses import dataclass, field

from drainproof.nomad.api.transport import Transport
from drainproof.support import redaction


@dataclass(frozen=True)
class Token:
    accessor: str
    secret: str = field(repr=False)


class AclApi:
    def __init__(self, http: Transport) -> None:
        self._http = http

    def create_policy(self, rules: str, *, job: str = "", namespace: str = "default") -> str:
        """With `job`, that job's workload identities get it. Returns its name."""
        name = f"drainproof-{os.urandom(4).hex()}"
        workload = {"Namespace": namespace, "JobID": job} if job else None
        self._http.put("acl", "policy", name, body={"Name": name, "Rules": rules, "JobACL": workload})
        return name

    def create_token(self, rules: str, ttl: float | None = None) -> Token:
        body: dict[str, object] = {"Type": "client", "Policies": [self.create_policy(rules)]}
        if ttl:
            body["ExpirationTTL"] = round(ttl * 1e9)
        answer = self._http.put("acl", "token", body=body)
        return Token(answer["AccessorID"], redaction.protect(answer["SecretID"]))

    def revoke(self, token: Token) -> None:
        self._http.delete("acl", "token", token.accessor)
