"""What was done in a history, as `nomad` commands that wait for the same events and keep the same pauses."""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from drainproof.explore.ingredients import Ingredients
from drainproof.explore.shell_cluster import address_of, variable_of
from drainproof.history.records import Action, Allocation, Fault
from drainproof.history.timeline import Timeline

_COMMAND = 0.15  # about how long `nomad` takes to start
# What can be waited for: how a history shows it, and how jq does. None of them is ever undone.
_MILESTONES: dict[str, Callable[[Allocation], object]] = {
    "true": lambda a: True,
    '.ClientStatus != "pending"': lambda a: a.status != "pending",
    ".DeploymentStatus.Healthy": lambda a: a.healthy,
    ".DesiredTransition.Migrate": lambda a: a.marked,
    '.DesiredStatus != "run"': lambda a: a.desired != "run",
    '.ClientStatus | test("complete|failed|lost")': lambda a: a.ended and a.status != "removed",
}


class Steps:
    """`lines` are the commands, `jobs` the files that they name, and `lacking` what no command can do."""

    def __init__(self, timeline: Timeline, ingredients: Ingredients) -> None:
        self._timeline, self._ingredients = timeline, ingredients
        self._registered = iter(ingredients.jobs)
        self._namespaces = {"default"}
        self._away: set[str | None] = set()
        self._counting = True  # until a purge or a collection makes Nomad forget allocations
        self.jobs: dict[str, dict[str, Any]] = {}
        self.lacking: list[str] = []
        self.lines: list[str] = []
        since = timeline.header.at
        for record in timeline.records:
            if isinstance(record, Action | Fault) and record.name != "refused":
                self.lines += self._lead_up(since, record.at) if self.lines else ()
                self.lines += self._action(record) if isinstance(record, Action) else self._fault(record)
                self._counting &= record.name not in ("purge", "gc")
                since = record.at
        self.lines.append(f"sleep {timeline.end.at - since + 1:.0f}")

    def _lead_up(self, since: float, until: float) -> Iterator[str]:
        """Waits for the last thing that happened to each job, and for drains that completed."""
        timeline, latest = self._timeline, since
        waits: dict[object, tuple[float, str]] = {}
        for job in timeline.jobs if self._counting and not self._away & {*timeline.header.servers} else ():
            lives = [life for life in timeline.lives.values() if life.placed.job_id == job]
            for test, holds in _MILESTONES.items():
                moments = [state.at for life in lives if (state := life.first(holds)) and state.at < until]
                if moments and max(moments) >= waits.get(job, (since,))[0]:
                    waits[job] = max(moments), shlex.join(["allocs", job, str(len(moments)), test])
        for drain in timeline.drains:
            if drain.completed and since < drain.ended_at < until:
                waits[drain.node_id] = (
                    drain.ended_at,
                    f"await /v1/node/{variable_of(drain.start.name)} '.Drain | not'",
                )
        for latest, line in sorted(waits.values()):  # noqa: B007 (the last one counts)
            yield line
        if (pause := until - latest - _COMMAND) > 0.05:
            yield f"sleep {pause:.1f}"

    def _action(self, action: Action) -> Iterator[str]:
        target, details, timeline = action.target, action.details, self._timeline
        node, life = variable_of(target), timeline.lives.get(target)
        owner = timeline.jobs.get(life.placed.job_id if life else target)
        scope = (
            f" -namespace={shlex.quote(owner[0].namespace)}"
            if owner and owner[0].namespace != "default"
            else ""
        )
        subject = self._allocation(target) if life else shlex.quote(target)

        def flags(**names: str) -> str:
            return "".join(f" {flag}" for name, flag in names.items() if name in details)

        task = f" -task={shlex.quote(details['task'])}" if "task" in details else ""
        deployment = f'"$(nomad job deployments{scope} -latest -t {{{{.ID}}}} {subject})"'
        timing = f"-deadline={details['deadline']}s" if "deadline" in details else "-no-deadline"
        commands = {
            "drain": f"node drain -enable -yes -detach {'-force' if 'force' in details else timing}"
            f"{flags(ignore_system='-ignore-system')} {node}",
            "cancel-drain": f"node drain -disable -yes{flags(keep_ineligible='-keep-ineligible')} {node}",
            "make-eligible": f"node eligibility -enable {node}",
            "make-ineligible": f"node eligibility -disable {node}",
            "stop": f"job stop{scope} -detach {subject}",
            "purge": f"job stop{scope} -detach -purge {subject}"
            if owner
            else f"operator api -X PUT /v1/node/{node}/purge </dev/null",
            "scale": f"job scale{scope} -detach {subject} {next(iter(owner[0].groups)) if owner else ''} "
            f"{details.get('count')}",
            "evaluate": f"job eval{scope} -detach {subject}",
            "stop-allocation": f"alloc stop{scope} -detach{flags(skip_delay='-no-shutdown-delay')} {subject}",
            "restart-allocation": f"alloc restart{scope}{task} {subject}",
            "signal-allocation": f"alloc signal{scope}{task} -s {details.get('signal')} {subject}",
            "promote-deployment": f"deployment promote{scope} -detach {deployment}",
            "fail-deployment": f"deployment fail{scope} -detach {deployment}",
        }
        if action.name in commands:
            yield f"nomad {commands[action.name]}"
        elif action.name == "run" and (job := next(self._registered, None)):
            yield from self._run(job)
        elif action.name == "launch":
            periodic = any(job["ID"] == target and job.get("Periodic") for job in self.jobs.values())
            yield f"nomad job {'periodic force' if periodic else 'dispatch'}{scope} -detach {subject}"
            self._counting = False  # the child's id is new each time
        elif action.name == "add-node":
            yield f"start {target}; await /v1/node/{node} '.Status == \"ready\"'"
        elif action.name == "cli":
            words = (self._allocation(w) if w in timeline.lives else shlex.quote(w) for w in target.split())
            yield f"nomad {' '.join(words)}"
        else:
            yield self._lack(action.name, target, *(f"{key}={value}" for key, value in details.items()))

    def _run(self, job: dict[str, Any]) -> Iterator[str]:
        if (namespace := job.get("Namespace") or "default") not in self._namespaces:
            self._namespaces.add(namespace)
            yield f"nomad namespace apply {shlex.quote(namespace)}"
        if any(task.get("CSIPluginConfig") for group in job["TaskGroups"] for task in group["Tasks"]):
            yield self._lack("run the CSI plugin", job["ID"], f"as a {job['Type']} job")
        else:
            name = f"job-{len(self.jobs) + 1}.json"
            self.jobs[name] = job
            yield f"nomad job run -detach -json {name}"

    def _allocation(self, allocation_id: str) -> str:
        life = self._timeline.lives[allocation_id]
        node = life.placed.node_id if life.job_type in ("system", "sysbatch") else ""
        namesakes = [
            other.placed.id
            for other in self._timeline.lives_of(life.placed.job_key)
            if other.placed.name == life.placed.name and node in ("", other.placed.node_id)
        ]
        words = ["alloc", life.placed.name, str(namesakes.index(allocation_id)), *filter(None, [node])]
        return f'"$({shlex.join(words)})"'

    def _fault(self, fault: Fault) -> Iterator[str]:
        agent, servers = fault.agent or "", self._timeline.header.servers
        if fault.name == "gc":
            yield "nomad system gc"
        elif fault.name in ("pause-scheduler", "resume-scheduler"):
            paused = str(fault.name == "pause-scheduler").lower()
            yield f"nomad operator scheduler set-config -pause-eval-broker={paused}"
        elif agent not in self._ingredients.agents or fault.name in ("cut-off", "reconnect"):
            yield self._lack(fault.name, agent)
        elif fault.name == "start":
            yield f"wait ${{pid[{agent}]}}; start {agent}"
        else:
            yield f"kill -s {fault.detail} ${{pid[{agent}]}}"
        if agent in servers and fault.name != "signal":
            (self._away.discard if fault.name in ("start", "thaw") else self._away.add)(agent)
            if up := [name for name in servers if name not in self._away]:
                yield from [f"NOMAD_ADDR={address_of(up[0], self._ingredients)}"] * (len(servers) > 1)
                yield from ["await /v1/status/leader 'length > 0'"] * (agent in up)

    def _lack(self, *words: str) -> str:
        self.lacking.append(re.sub(r"\s", " ", " ".join(words)))
        return f"# by other means: {self.lacking[-1]}"
