"""Says why the scheduler cannot place a job."""

from drainproof.nomad import decode
from drainproof.nomad.transport import Transport


def failures(http: Transport, job_id: str, namespace: str) -> list[str]:
    evaluations = http.get("job", job_id, "evaluations", namespace=namespace)
    failed = [e for e in evaluations if e.get("FailedTGAllocs")]
    waiting = any(e["Status"] == "blocked" or e["Type"] == "system" for e in evaluations)
    if not (failed and waiting):
        return []
    latest = max(failed, key=lambda e: e["ModifyIndex"])
    return [f"group {group}: {_why_unplaced(metrics)}" for group, metrics in latest["FailedTGAllocs"].items()]


def _advice(constraint: str) -> str:
    if "attr.consul." in constraint:
        return ' (without Consul, a service needs `provider = "nomad"`)'
    return " (see `drivers` in the cluster's profile)" * (constraint == "missing drivers")


def _why_unplaced(metrics: decode.Json) -> str:
    reasons = [
        f"{what} ruled out {n} node(s){_advice(what)}"
        for what, n in (metrics.get("ConstraintFiltered") or {}).items()
    ]
    reasons += [
        f"{what} is exhausted on {n} node(s)" for what, n in (metrics.get("DimensionExhausted") or {}).items()
    ]
    return "; ".join(reasons) or "no node is ready and eligible"
