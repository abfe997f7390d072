import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from signal import Signals

from msgspec.structs import replace

from drainproof.backends.base import Capability
from drainproof.callers.request import Request, Target
from drainproof.errors import BadInput, Inconclusive, JobRefused, NomadError, WaitTimeout, unknown
from drainproof.history import actions
from drainproof.history.records import Allocation, Deployment, JobState, Service
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.scenario import placement, traffic
from drainproof.scenario.context import BY_TWIST, Context
from drainproof.scenario.node import Node
from drainproof.scenario.placement import Nodes
from drainproof.scenario.traffic import Traffic
from drainproof.scenario.waits import DEFAULT_TIMEOUT, if_reachable, wait_for
from drainproof.support.durations import Duration, seconds

Render = Callable[[Mapping[str, object]], JobSpec]


class Job:
    """A registered job. `cluster.run` makes one."""

    def __init__(
        self,
        context: Context,
        nodes: Sequence[Node],
        render: Render,
        spec: JobSpec,
        job_id: str | None = None,
    ) -> None:
        self._context = context
        self._nodes = nodes
        self._render = render
        self._spec = spec
        self._changes: dict[str, object] = {}
        self.id = job_id or spec.id
        self.namespace = spec.namespace
        self._key = self.namespace, self.id
        if BY_TWIST.get():
            context.twists_jobs.add(self._key)
        else:
            context.jobs[self._key] = self

    def __repr__(self) -> str:
        return f"<job {self.id}>"

    @property
    def _state(self) -> JobState:
        state = self._context.recorder.job(self._key)
        assert state  # registering waits for it
        return state

    @property
    def deployment_status(self) -> str | None:
        """Of the current version's deployment: `running`, `successful`, `failed` and so on."""
        return self._deployment.status if self._deployment else None

    @property
    def _deployment(self) -> Deployment | None:
        deployments = self._context.recorder.latest(Deployment).values()
        version = self._state.version
        ours = [d for d in deployments if (d.namespace, d.job_id, d.job_version) == (*self._key, version)]
        return ours[-1] if ours else None

    def allocations(self, on: Nodes | None = None) -> list[Allocation]:
        """Returns every allocation that it has had, oldest first, or only those `on` some nodes."""
        node_ids = {node.id for node in placement.listed(on)}
        latest = self._context.recorder.latest(Allocation).values()
        return [a for a in latest if a.job_key == self._key and (not node_ids or a.node_id in node_ids)]

    def running(self, on: Nodes | None = None) -> list[Allocation]:
        """Returns those of its `allocations` that run, and that Nomad wants to keep running."""
        return [a for a in self.allocations(on) if a.live and a.status == "running" and not a.marked]

    def services(self) -> list[Service]:
        """Returns its current registrations in Nomad's service discovery, or in Consul's catalogue."""
        latest = self._context.recorder.latest(Service).values()
        return [s for s in latest if (s.namespace, s.job_id) == self._key and s.registered]

    def traffic(
        self,
        *,
        discovery_lag: Duration = 0,
        path: str | None = None,
        status: int = 200,
        rate: float = 20,
        timeout: Duration = 5,
        service: str | None = None,
        url: str | None = None,
        warm_up: Duration = 5,
    ) -> AbstractContextManager[Traffic]:
        """Sends HTTP requests to the job's services, from their first answer until the block ends.

        Args:
            discovery_lag: How late the caller learns of each change, as one that caches addresses does.
            path: What it asks for, by default `/`.
            status: The status that counts as an answer.
            rate: Requests a second. They overlap if answers are slow.
            timeout: How long each may take.
            service: The name of the one service to call, if the job has several.
            url: A fixed URL to call in place of discovery's addresses, such as a load balancer's.
            warm_up: How long a new address is spared while it has not answered yet.

        Example: after `with job.traffic(discovery_lag=2) as traffic: ...`, `assert traffic.failures == []`
        """
        request, lag = Request(status=status, rate=rate, timeout=seconds(timeout)), seconds(discovery_lag)
        if url is None:
            route = traffic.through_discovery(self._context, self._key, service, path or "/", lag)
            return traffic.send(self._context, service or self.id, route, request, seconds(warm_up), lag)
        if lag or path or service:
            raise BadInput("a fixed `url` goes with no `discovery_lag`, `path` or `service`")
        target = Target.at(url)
        return traffic.send(self._context, target.address, lambda: [target], request, seconds(warm_up), lag)

    def blocked(self) -> list[str]:
        """Returns why the scheduler cannot place each group. Empty unless it is waiting for room."""
        return self._context.api.placement_failures(self.id, self.namespace)

    def update(self, *, on: Nodes | None = None, **variables: object) -> None:
        """Registers it again with some `variables` changed. `on` is where the first new allocations go.

        Example: `job.update(release=2)`
        """
        self._changes |= variables
        self._spec = self._render(self._changes)
        self._register(placement.listed(on))

    def update_in_place(self) -> None:
        """Gives it a new version for which no task has to restart, by a constraint that always holds."""
        spec = JobSpec(self._context.api.http.get("job", self.id, namespace=self.namespace))
        spec.constrain("${node.unique.id}", "is_set")
        self._context.act(actions.Run(self.id, namespace=self.namespace))
        index = self._context.api.register(spec)
        self._await_recorded(lambda job: job.index >= index)

    def scale(self, count: int, group: str | None = None) -> None:
        """Sets the `count` of a `group`, by default the first, and returns without waiting for the result."""
        self._context.act(actions.Scale(self.id, count, group or ""))
        group = group or next(iter(self._state.groups))
        self._context.api.scale(self.id, self.namespace, group, count)
        self._await_recorded(lambda job: job.groups[group].count == count)

    def stop(self, *, purge: bool = False) -> None:
        """Stops the job, and with `purge` has Nomad forget it. `wait_ended` waits for its tasks."""
        self._context.act(actions.Purge(self.id) if purge else actions.Stop(self.id))
        self._context.save_journals()
        asked_at = time.time()
        self._context.api.deregister(self.id, self.namespace, purge=purge)
        if purge:  # older releases send no event for that
            self._context.recorder.keep(replace(self._state, at=asked_at, stopped=True, purged=True))
            self._context.recorder.watch_removals(self._context.api.allocations)
        self._await_recorded(lambda job: job.stopped)

    def stop_allocation(self, allocation: Allocation, *, skip_delay: bool = False) -> None:
        """Stops one allocation by hand, as `nomad alloc stop` does. The scheduler then replaces it.

        Args:
            allocation: one of this job's.
            skip_delay: as `-no-shutdown-delay`.

        Example: `job.stop_allocation(job.running(on=source)[0])`
        """
        self._context.act(actions.StopAllocation(self._id_of(allocation), bool(skip_delay)))
        self._context.api.stop_allocation(allocation, skip_delay=skip_delay)
        self._context.catch_up()

    def restart_allocation(self, allocation: Allocation, task: str | None = None) -> None:
        """Restarts one `task` of an allocation, or else all that run. Returns once they have exited.

        Example: `job.restart_allocation(allocation, "app")`
        """
        self._context.act(actions.RestartAllocation(self._id_of(allocation), task))
        self._context.api.restart_allocation(allocation, task)

    def signal_allocation(
        self, allocation: Allocation, signal: Signals | str, task: str | None = None
    ) -> None:
        """Sends a `signal`, such as "SIGHUP", to one `task` of an allocation, or else to all.

        Example: `job.signal_allocation(allocation, signal.SIGKILL)`
        """
        name = getattr(signal, "name", str(signal)).upper()
        if name not in Signals.__members__:
            raise BadInput(unknown("signal", name, Signals.__members__))
        self._context.act(actions.SignalAllocation(self._id_of(allocation), name, task))
        self._context.api.signal_allocation(allocation, name, task)

    def promote(self) -> None:
        """Promotes the canaries of its running deployment. Nomad refuses unless they are healthy."""
        self._decide_deployment("promote", actions.PromoteDeployment(self.id))

    def fail_deployment(self) -> None:
        """Fails its running deployment, as `nomad deployment fail` does."""
        self._decide_deployment("fail", actions.FailDeployment(self.id))

    def _id_of(self, allocation: Allocation) -> str:
        if not (isinstance(allocation, Allocation) and allocation.job_key == self._key):
            raise BadInput(f"{allocation!r} is not an allocation of {self.id}")
        return allocation.id

    def _decide_deployment(self, verb: str, asked: actions.AnyAsked) -> None:
        deployment = self._deployment
        if not deployment or deployment.status not in ("running", "paused"):
            raise BadInput(f"{self.id} has no running deployment to {verb}")
        self._context.act(asked)
        self._context.api.decide_deployment(deployment, verb)
        self._context.catch_up()

    def copy_to(self, namespace: str, *, on: Nodes | None = None, **variables: object) -> "Job":
        """Registers a job with the same id in another `namespace`, and returns it.

        `on` and `variables` are as for `update`.

        Example: `namesake = job.copy_to("payments", on=source, count=3)`
        """
        self._context.backend.require(Capability.OWN_CLUSTER)
        self._context.ensure_namespace(namespace)

        def render(changes: Mapping[str, object]) -> JobSpec:
            spec = self._render({**self._changes, **variables, **changes})
            spec.move_to(datacenters=spec.data["Datacenters"], namespace=namespace)
            return spec

        copy = Job(self._context, self._nodes, render, render({}))
        copy._register(placement.listed(on))
        return copy

    def launch(self, *, on: Nodes | None = None) -> "Job":
        """Dispatches a parameterized job, or runs a periodic one now, `on` some nodes. Returns the child.

        Example: `cluster.run("parent", kind="periodic").launch(on=node).wait_healthy()`
        """
        if not self._spec.is_template:
            raise BadInput(f"{self.id} is neither periodic nor parameterized")
        self._context.act(actions.Launch(self.id))
        chosen = placement.listed(on)
        with placement.only_eligible(chosen, self._nodes):
            child = Job(
                self._context,
                self._nodes,
                self._render,
                self._spec,
                self._context.api.launch_child(self._spec),
            )
            child._await_recorded(lambda _: True)
            child._await_placement(chosen, set())
        return child

    def wait_healthy(
        self, *, on: Nodes | None = None, count: int | None = None, timeout: Duration = DEFAULT_TIMEOUT
    ) -> list[Allocation]:
        """Waits until its allocations run and are healthy, and any deployment has succeeded.

        Args:
            on: The nodes that they must be on.
            count: So many will do, whatever the others and the deployment are doing.

        Returns: Those allocations, by name. After `timeout` it raises `WaitTimeout`, as every wait does.

        Example: `(replacement,) = job.wait_healthy(on=spare)`
        """
        hurry = cache(self._hurry_deployment)  # once is enough

        def healthy() -> list[Allocation] | None:
            job = self._state
            if not self._context.disturbed and any(a.status == "failed" for a in self.allocations()):
                raise WaitTimeout(f"{self.id} failed to start; it left {self._describe()}", "job-healthy")
            found = [a for a in self.running(on) if a.healthy or job.type != "service"]
            enough = len(found) == self._wanted(on) if count is None else len(found) >= count
            deploys = job.type == "service" and any(g.deploys for g in job.groups.values())
            if count is None and (deploys or self.deployment_status):  # from 1.11, system jobs have one too
                if self.deployment_status == "failed":
                    raise WaitTimeout(
                        f"the deployment of {self.id} failed; it left {self._describe()}", "job-healthy"
                    )
                if self.deployment_status != "successful":
                    # Before 1.11.3, an evaluation loses any health that a system job reports meanwhile.
                    if enough and all(a.healthy for a in self.allocations() if a.live and a.in_deployment):
                        hurry()
                    return None
            return sorted(found, key=lambda a: (a.name, self._node_name(a))) if enough else None

        wanted = f"{count or self._wanted(on)} healthy allocation(s) of {self.id}{_where(on)}"
        return wait_for(wanted, healthy, timeout, seen=self._describe, name="job-healthy")

    def wait_running(
        self, *, on: Nodes | None = None, count: int = 1, timeout: Duration = DEFAULT_TIMEOUT
    ) -> list[Allocation]:
        """Waits until at least `count` allocations run `on` those nodes, healthy or not. Returns them."""

        def running() -> list[Allocation] | None:
            return found if len(found := self.running(on)) >= count else None

        wanted = f"{count} running allocation(s) of {self.id}{_where(on)}"
        return wait_for(wanted, running, timeout, seen=self._describe, name="job-runs")

    def wait_stopping(self, *, on: Nodes | None = None, timeout: Duration = DEFAULT_TIMEOUT) -> Allocation:
        """Waits until the servers have told an allocation `on` those nodes to stop. Returns that one."""

        def stopping() -> Allocation | None:
            return next((a for a in self.allocations(on) if a.desired != "run"), None)

        wanted = f"an allocation of {self.id}{_where(on)} to be stopped"
        return wait_for(wanted, stopping, timeout, seen=self._describe, name="job-stops")

    def wait_ended(self, *, on: Nodes | None = None, timeout: Duration = DEFAULT_TIMEOUT) -> list[Allocation]:
        """Waits until it has allocations `on` those nodes, and all have ended. Returns them."""

        def ended() -> list[Allocation] | None:
            allocations = self.allocations(on)
            return allocations if allocations and all(a.ended for a in allocations) else None

        return wait_for(
            f"the allocations of {self.id} to end", ended, timeout, seen=self._describe, name="job-ends"
        )

    def _hurry_deployment(self) -> None:
        """Nomad takes 1.25 s to ask for the evaluation that ends a deployment, so we ask for it.

        Only while setting up: later, an evaluation of ours could hide one that Nomad forgot.
        """
        if not self._context.disturbed:
            self._context.act(actions.Evaluate(self.id))
            self._context.api.evaluate(self.id, self.namespace)

    def _wanted(self, on: Nodes | None) -> int:
        job = self._state
        if job.type not in ("system", "sysbatch"):
            return sum(group.count for group in job.groups.values())
        open_nodes = [
            n for n in self._nodes if n.eligible and n.status == "ready" and self._spec.allows(n.id)
        ]
        return len(job.groups) * len(placement.listed(on) or open_nodes)

    def _register(self, chosen: list[Node]) -> None:
        before = {allocation.id for allocation in self.allocations()}
        if self._spec.is_template and chosen:
            raise BadInput(f"{self.id} runs nothing itself: give `on` to `launch` instead")
        pinned = self._spec.type in ("system", "sysbatch")
        with placement.only_eligible([] if pinned else chosen, self._nodes):
            self._context.act(actions.Run(self.id, tuple(node.name for node in chosen), self.namespace))
            try:
                index = self._context.api.register(self._spec)
            except NomadError as error:
                self._context.act(actions.Refused(self.id))
                if error.unreachable or "No cluster leader" in str(error):
                    raise
                raise JobRefused(f"Nomad refused the job {self.id}: {error}") from None
            self._await_recorded(lambda job: job.index >= index)
            self._await_placement(chosen, before)

    def _await_recorded(self, test: Callable[[JobState], bool]) -> None:
        def recorded() -> bool:
            job = self._context.recorder.job(self._key)
            return job is not None and test(job)

        self._context.await_recorded(f"a change to the job {self.id}", recorded)

    def _await_placement(self, chosen: list[Node], before: set[str]) -> None:
        """A plan places all of a job's allocations at once, so the first new one means all."""
        began = time.monotonic()
        names = ", ".join(node.name for node in chosen)

        def placed() -> list[Allocation] | None:
            new = [allocation for allocation in self.allocations() if allocation.id not in before]
            if not new and time.monotonic() - began > 1 and (reasons := self.blocked()):
                raise Inconclusive(f"Nomad cannot place {self.id} on {names}: {'; '.join(reasons)}")
            return new or None

        if chosen:
            new = wait_for(f"{self.id} to be placed on {names}", placed, 20, seen=self._describe)
            if len({allocation.node_id for allocation in new}) < min(len(new), len(chosen)):
                raise Inconclusive(f"Nomad did not spread {self.id} over {names}; it made {self._describe()}")

    def _node_name(self, allocation: Allocation) -> str:
        return next(
            (node.name for node in self._nodes if node.id == allocation.node_id), allocation.node_id[:8]
        )

    def _describe(self) -> str:
        api, allocations = self._context.api.impatient(), self.allocations()
        running = self.running()
        healthy = sum(bool(allocation.healthy) for allocation in running)
        lines = [f"{len(allocations)} allocation(s), {len(running)} running and {healthy} of those healthy"]
        for allocation in allocations[-10:]:
            health = {None: "health not set", True: "healthy", False: "unhealthy"}[allocation.healthy]
            lines.append(f"  {allocation!r} on {self._node_name(allocation)}, {health}")
            if allocation.status in ("pending", "failed") or allocation.healthy is False:
                lines += [f"    {said}" for said in if_reachable(partial(api.task_messages, allocation))]
            if allocation.status == "running" and not allocation.healthy:
                lines += [f"    {said}" for said in if_reachable(partial(api.failing_checks, allocation))]
        if self.deployment_status:
            lines.append(f"  its deployment is {self.deployment_status}")
        reasons = if_reachable(lambda: api.placement_failures(self.id, self.namespace))
        return "\n".join(lines + [f"  Nomad cannot place {reason}" for reason in reasons])


def _where(on: Nodes | None) -> str:
    return f" on {', '.join(node.name for node in placement.listed(on))}" if on else ""
