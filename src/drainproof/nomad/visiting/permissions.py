"""Finds what a token may not do, without changing anything.

Nomad checks a permission before it looks for the object, so each request here names one that does not exist.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from drainproof.errors import NomadError
from drainproof.nomad.api import decode
from drainproof.nomad.api.transport import Absent, Transport

_DENIALS = ("permission denied", "token not found", "token expired")
_NO_ACLS = "ACL support disabled"


def is_denial(error: NomadError) -> bool:
    return error.status == 403 or any(text in str(error).lower() for text in _DENIALS)


class Permissions:
    """Each `to_` method lists what is missing, in the words of an ACL policy."""

    def __init__(self, http: Transport) -> None:
        self._http = http
        self._nothing = str(uuid.uuid4())

    def token_is_rejected(self) -> bool:
        """As opposed to known, and short of permissions."""
        return not (self.may_read_nodes() or self._token().get("SecretID"))

    def may_read_nodes(self) -> bool:
        return not _denied(lambda: self._http.get("nodes", prefix=self._nothing[:8]))

    def to_drain(self) -> list[str]:
        body = {"Eligibility": "ineligible"}
        denied = _denied(lambda: self._http.put("node", self._nothing, "eligibility", body=body))
        return ['node { policy = "write" }'] if denied else []

    def to_see_all_work(self) -> list[str]:
        """A rule for one namespace overrides the rule for `*`, so each that the token has is tried too."""
        names = dict.fromkeys(["*", *(rule["Name"] for rule in self._namespace_rules())])
        return [f'read-job in the namespace "{name}"' for name in names if self._cannot_read(name)]

    def to_know_own_rules(self) -> list[str]:
        """Without them, a rule that denies the token one namespace would go unnoticed."""
        with _unless_refused() as refusals:
            stubs = self._http.all("acl", "policies")
            listed = {self._http.get("acl", "policy", stub["Name"])["Name"] for stub in stubs}
            roles = (self._http.get("acl", "role", role["ID"]) for role in self._token().get("Roles") or ())
            named = {policy["Name"] for role in roles for policy in role["Policies"]}
            hidden = not (listed >= named and (listed or self._token().get("Type") == "management"))
        if refusals:
            hidden = not isinstance(refusals[0], Absent) and _NO_ACLS not in str(refusals[0])
        return ["the sight of its own policies"] if hidden else []

    def to_run_jobs(self) -> list[str]:
        http, job, namespace = self._http, self._nothing, self._http.locate().namespace
        denied = {
            "read-job": self._cannot_read(namespace),
            "list-jobs": _denied(lambda: http.get("jobs", prefix=job)),
            "submit-job": _denied(lambda: http.put("job", job, "revert", body={"JobID": job})),
            "dispatch-job": _denied(lambda: http.put("job", job, "dispatch", body={})),
            "read-fs": self._surely_lacks("read-fs", namespace),
        }
        missing = [f'{what} in the namespace "{namespace}"' for what in denied if denied[what]]
        blind = _denied(lambda: http.get("jobs", prefix=job, namespace=job))
        return missing + (['list-jobs in the namespace "*"'] if blind else [])

    def _cannot_read(self, pattern: str) -> bool:
        namespace = pattern.replace("*", self._nothing[:8])
        with _unless_denied():
            self._http.find("job", self._nothing, namespace=namespace)
            return False
        return True

    def _surely_lacks(self, capability: str, namespace: str) -> bool:
        """For what cannot be tried without an allocation. A role's policies may be hidden from its token."""
        token = self._token()
        if token.get("Type") != "client" or token.get("Roles"):
            return False
        rules = [rule for rule in self._namespace_rules() if fnmatchcase(namespace, rule["Name"])]
        exact = [rule for rule in rules if rule["Name"] == namespace]
        return bool(rules) and not any(capability in (rule["Capabilities"] or ()) for rule in exact or rules)

    def _token(self) -> decode.Json:
        with _unless_denied():
            return dict(self._http.get("acl", "token", "self") or {})
        return {}

    def _namespace_rules(self) -> list[decode.Json]:
        rules: list[decode.Json] = []
        if self._token().get("Type") != "management":
            listed = []
            with _unless_denied():
                listed = self._http.all("acl", "policies")
            for policy in listed:
                with _unless_denied():
                    parsed = self._http.get("acl", "policy", policy["Name"]).get("RulesJSON") or {}
                    rules += parsed.get("Namespaces") or ()
        return rules


def _denied(request: Callable[[], object]) -> bool:
    with _unless_refused() as refusals:
        request()
    return any(map(is_denial, refusals))


@contextmanager
def _unless_refused() -> Iterator[list[NomadError]]:
    """Lets a refusal pass, and gives it. A request that Nomad never looked at says nothing of the token."""
    refusals: list[NomadError] = []
    try:
        yield refusals
    except NomadError as error:
        if error.unreachable or error.status in (429, 502, 503, 504) or "No cluster leader" in str(error):
            raise
        refusals.append(error)


@contextmanager
def _unless_denied() -> Iterator[None]:
    """For a read. Only Nomad's own answers about the token pass: no other error says what it may see."""
    try:
        yield
    except NomadError as error:
        if not (is_denial(error) or isinstance(error, Absent) or _NO_ACLS in str(error)):
            raise
