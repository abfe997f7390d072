"""The answer of `ready`: go, or what stands against it."""

from dataclasses import dataclass
from typing import Literal

from drainproof.history.names import job_name
from drainproof.history.records import JobKey

VERSION = 1

Reason = Literal["budget", "unsettled", "draining", "deployment", "no-room", "hidden"]
Verdict = Literal["go", "no-go", "cannot-tell"]


@dataclass(frozen=True)
class Objection:
    reason: Reason
    message: str
    job: JobKey | None = None
    group: str | None = None
    certain: bool = True  # or else it rests on what could not be seen

    @property
    def line(self) -> str:
        whose = f" {job_name(self.job)}" + (f".{self.group}" if self.group else "") if self.job else ""
        return f"{self.reason}{whose}: {self.message}"


@dataclass(frozen=True)
class Readiness:
    nodes: list[str]
    objections: list[Objection]
    assumed: list[str]

    @property
    def verdict(self) -> Verdict:
        if any(objection.certain for objection in self.objections):
            return "no-go"
        return "cannot-tell" if self.objections else "go"

    def lines(self) -> list[str]:
        names = ", ".join(self.nodes)
        headline = {
            "go": f"Go: {names} may be drained now.",
            "no-go": f"No-go: {names} may not be drained now.",
            "cannot-tell": f"Cannot tell whether {names} may be drained now.",
        }[self.verdict]
        details = [*(each.line for each in self.objections), *(f"assumed: {each}" for each in self.assumed)]
        return [headline, *(f"  {line}" for line in details)]

    def as_json(self) -> dict[str, object]:
        reasons = [
            {
                "reason": each.reason,
                "namespace": each.job and each.job[0],
                "job": each.job and each.job[1],
                "group": each.group,
                "certain": each.certain,
                "message": each.message,
            }
            for each in self.objections
        ]
        return {
            "version": VERSION,
            "nodes": self.nodes,
            "verdict": self.verdict,
            "reasons": reasons,
            "assumed": self.assumed,
        }
