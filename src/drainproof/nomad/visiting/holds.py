"""A hold tells other runs, on any machine, that a node is in use.

It is a parameterized job that is never dispatched: every release has those, and creating one is atomic.
"""

from drainproof.nomad.api.transport import Transport

_PREFIX = "drainproof-hold-"


class Holds:
    def __init__(self, http: Transport, run: str) -> None:
        self._http = http
        self._run = run

    def by_others(self) -> dict[str, str]:
        """For each held node's id, who holds it and how to end that."""
        held = {}
        for stub in self._http.all("jobs", prefix=_PREFIX, namespace="*"):
            job, namespace = stub["ID"], stub.get("Namespace") or stub["JobSummary"]["Namespace"]
            meta = self._meta(job, namespace)
            if meta and meta.get("run") != self._run:
                held[job.removeprefix(_PREFIX)] = (
                    f"{meta.get('owner')}. If that run is over, run `drainproof clean` where it ran, "
                    f"or else `nomad job stop -purge -namespace={namespace} {job}`"
                )
        return held

    def take(self, node_id: str, owner: str, driver: str) -> float:
        """`driver` is any that the namespace allows. Returns the leader's time as it took the request."""
        task = {"Name": "never", "Driver": driver, "Config": {"command": "true"}}
        job = {
            "ID": _PREFIX + node_id,
            "Namespace": self._http.locate().namespace,
            "Type": "batch",
            "Datacenters": ["nowhere"],
            "ParameterizedJob": {},
            "Meta": {"run": self._run, "owner": owner},
            "TaskGroups": [{"Name": "never", "Count": 0, "Tasks": [task]}],
        }
        self._http.put("jobs", body={"Job": job, "EnforceIndex": True, "JobModifyIndex": 0})
        return float(self._http.get("job", _PREFIX + node_id)["SubmitTime"] / 1e9)

    def release(self, node_id: str) -> None:
        if self._meta(_PREFIX + node_id, self._http.locate().namespace).get("run") == self._run:
            self._http.delete("job", _PREFIX + node_id, purge="true")

    def _meta(self, job: str, namespace: str) -> dict[str, str]:
        return (self._http.find("job", job, namespace=namespace) or {}).get("Meta") or {}
