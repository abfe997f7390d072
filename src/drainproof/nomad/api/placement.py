"""Says why the scheduler cannot place a job."""

from drainproof.nomad.api import decode
from drainproof.nomad.api.transport import Transport

# How Nomad words the constraint of `JobSpec.confine_to`, which is in no file of the user's.
_OUR_CONSTRAINT = "${node.unique.id} set_contains_any "


def failures(http: Transport, job_id: str, namespace: str) -> list[str]:
    """For a scenario's job."""
    return [f"group {group}: {why}" for group, why in by_group(http, job_id, namespace, ours=True).items()]


def by_group(http: Transport, job_id: str, namespace: str, *, ours: bool = False) -> dict[str, str]:
    evaluations = http.get("job", job_id, "evaluations", namespace=namespace) or ()
    failed = [e for e in evaluations if e.get("FailedTGAllocs")]
    waiting = any(e["Status"] == "blocked" or e["Type"] == "system" for e in evaluations)
    if not (failed and waiting):
        return {}
    latest = max(failed, key=lambda e: e["ModifyIndex"])
    return {group: _why(http, latest, group, ours) for group in latest["FailedTGAllocs"]}


def _why(http: Transport, evaluation: decode.Json, group: str, ours: bool) -> str:
    metrics, reasons = evaluation["FailedTGAllocs"][group], []
    filtered = metrics.get("ConstraintFiltered") or {}
    for what, count in filtered.items():
        advice = ' (without Consul, a service needs `provider = "nomad"`)' if "attr.consul." in what else ""
        if what == "missing drivers":
            where = ": see `drivers` in the profile" if ours else ""
            advice = f" (it needs {_drivers(http, evaluation, group)}{where})"
        if not (ours and what.startswith(_OUR_CONSTRAINT)):
            reasons.append(f"{what} ruled out {count} node(s){advice}")
    for what, count in (metrics.get("DimensionExhausted") or {}).items():
        reasons.append(f"{what} is exhausted on {count} node(s)")
    return "; ".join(reasons) or f"no {'chosen ' if filtered else ''}node is ready and eligible"


def _drivers(http: Transport, evaluation: decode.Json, group: str) -> str:
    """The group's drivers, but for those that every node has."""
    job = http.get("job", evaluation["JobID"], namespace=evaluation["Namespace"])
    used = {task["Driver"] for g in job["TaskGroups"] if g["Name"] == group for task in g["Tasks"]}
    nodes = [node["Drivers"] or {} for node in http.all("nodes")]
    lacking = {name for name in used if not all(drivers.get(name, {}).get("Healthy") for drivers in nodes)}
    return " and ".join(sorted(lacking or used))
