"""Reads the cluster, and gathers all that stands against a drain of some nodes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import msgspec

from drainproof.budgets import Budget, Budgets
from drainproof.errors import BadInput, Inconclusive
from drainproof.history.names import job_name
from drainproof.history.records import JobKey
from drainproof.judging import known_issues
from drainproof.live import budgeted
from drainproof.live.holders import POLICY
from drainproof.model import drainer, serving
from drainproof.nomad.api import shapes
from drainproof.nomad.api.decode import Json
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.scheduling.room import Cluster, GroupKey, Work
from drainproof.nomad.visiting.survey import Survey, in_parallel
from drainproof.ready import room, settling
from drainproof.ready.answer import Objection, Readiness
from drainproof.ready.dips import Dip, Drain
from drainproof.ready.groups import Group, Look, is_live, job_of
from drainproof.ready.room import Shortage
from drainproof.rehearse.times import Times
from drainproof.support.durations import in_words

_OVER = ("successful", "failed", "cancelled")  # of a deployment
_OVERRUNS = "26175"


class Check:
    """May be asked again and again."""

    def __init__(self, survey: Survey, budgets: Budgets, request: DrainRequest, times: Times) -> None:
        self._survey, self._budgets, self._request, self._times = survey, budgets, request, times
        self._fleet, self._matched = room.Fleet(), False

    def ask(self, node_ids: Sequence[str]) -> Readiness:
        try:
            return self._ask(self._look(node_ids))
        except (msgspec.ValidationError, KeyError) as error:
            raise Inconclusive(f"Nomad answered in a form that is new to us: {error}") from None

    def _look(self, node_ids: Sequence[str]) -> Look:
        http = self._survey.http
        nodes = {stub["ID"]: stub for stub in http.all("nodes")}
        if gone := {*node_ids} - nodes.keys():
            raise Inconclusive(f"Nomad no longer knows the node {min(gone)[:8]}")
        allocations = http.all("allocations", namespace="*", resources="true", task_states="false")
        deployments = http.all("deployments", namespace="*")
        return Look(
            self._survey, dict.fromkeys(node_ids), nodes, allocations, deployments, self._survey.now()
        )

    def _ask(self, look: Look) -> Readiness:
        objections = list(settling.other_drains(look))
        if lacks := self._survey.blind_spots():
            objections.append(_hidden(f"every namespace: it lacks {'; '.join(lacks)}"))
        elif not self._matched:
            budgeted.check(self._budgets, self._survey, look.allocations)
            self._matched = True

        here = {job_of(stub) for stub in look.allocations if stub["NodeID"] in look.out and is_live(stub)}
        deploying = {job_of(each): each for each in look.deployments if each["Status"] not in _OVER}
        keys = sorted(here | settling.suspects(look) | deploying.keys())
        groups = [group for some in in_parallel(look.groups_of, keys) for group in some]
        volumes = room.volumes_for(look, groups)
        objections += self._deployments(look, groups, deploying, volumes)
        deployed = {each.job for each in objections}
        objections += filter(None, (settling.unsettled(g) for g in groups if g.job.key not in deployed))
        unsettled = {(each.job, each.group) for each in objections}

        theirs = [group for group in groups if group.job.key in here]
        leaving = [group for group in theirs if group.leaving]
        shortages = self._shortages(look, theirs, volumes)
        missing = {key: shortage.missing for key, shortage in shortages.items()}
        likely, worst = (
            Drain(leaving, missing, self._request, replace(self._times, slowest=slowest), self._overruns)
            for slowest in (False, True)
        )
        served = [group for group in leaving if group.job.Type in serving.JOB_TYPES]

        def weigh(group: Group) -> Objection | None:
            return _unusable_volume(group, volumes) or self._weigh(
                group, shortages.get(group.key), likely, worst
            )

        steady = (g for g in served if g.job.key not in deployed and g.key not in unsettled)
        objections += filter(None, in_parallel(weigh, steady))
        unseen = ", ".join(sorted({job_name(group.job.key) for group in served if group.has_unseen_checks}))
        assumed = [f"the checks in Consul of {unseen} pass, as they did when Nomad looked"] if unseen else []
        return Readiness([look.nodes[id]["Name"] for id in look.out], objections, assumed)

    def _deployments(
        self, look: Look, groups: list[Group], deploying: dict[JobKey, Json], volumes: list[Json]
    ) -> Iterator[Objection]:
        """Those that have work on the nodes, or may yet put some there."""
        nodes = self._fleet.nodes(look, list(look.out)) if deploying else []
        cluster = Cluster(nodes, _shapes(volumes))
        for key, deployment in sorted(deploying.items()):
            its = [group for group in groups if group.job.key == key]
            what = f"its deployment {deployment['ID'][:8]} is {deployment['Status']}"
            if any(group.leaving for group in its):
                yield Objection("deployment", f"{what}. Let it finish, promote it, or fail it", key)
            elif any(cluster.suited(Work.of(group.job, group.shape)) for group in its):
                yield Objection("deployment", f"{what}, and may put work here unless you close the node", key)

    def _shortages(self, look: Look, groups: list[Group], volumes: list[Json]) -> dict[GroupKey, Shortage]:
        if not any(group.leaving and group.job.Type == "service" for group in groups):
            return {}
        nodes = self._fleet.nodes(look, [id for id in look.nodes if look.is_up(id) or id in look.out])
        return dict(room.shortages(look, groups, nodes, _shapes(volumes)))

    def _weigh(
        self, group: Group, shortage: Shortage | None, likely: Drain, worst: Drain
    ) -> Objection | None:
        try:
            budget = self._budgets.of(*group.key, group.count, group.shape.Budget)
        except BadInput as error:
            return group.objection("budget", str(error), certain=False)
        if objection := self._held(group, shortage, budget):
            return objection
        if group.keeps_serving(max(budget.floor, 1)):
            return None
        if breach := _breach(budget, dip := likely.dip(group)):
            return group.objection("budget", f"{dip.cause}. {breach}")
        if breach := _breach(budget, dip := worst.dip(group)):
            guesses = ", and ".join(dict.fromkeys(dip.guesses))
            return group.objection("budget", f"it depends on {guesses}. At worst: {breach}", certain=False)
        return None

    def _held(self, group: Group, shortage: Shortage | None, budget: Budget) -> Objection | None:
        """A group may wait for its node only if its owner has said what it can bear."""
        leaving, paced = len(group.leaving), drainer.paces(group.state) and not self._request.force
        if shortage:
            what = f"{shortage.missing} of its {group.count} may have no node: {shortage.why}"
            if not (
                self._budgets.accepts(*group.key, "unplaceable") or (shortage.is_pinned and budget.source)
            ):
                hint = ". If it may wait for its node, give it a budget" if shortage.is_pinned else ""
                return group.objection("no-room", what + hint)
            if paced and 0 < group.at_once <= shortage.missing and leaving > group.at_once:
                return group.objection("no-room", f"{what}. The rest would hold the drain until its deadline")
        if paced and group.at_once <= 0:
            serves = group.at_once + drainer.keeps(group.spec)
            pace = (
                f"{serves} of its {group.count} are in service, and max_parallel is {group.spec.max_parallel}"
            )
            return group.objection("unsettled", f"{pace}, so it would hold the drain until its deadline")
        return None

    @cached_property
    def _overruns(self) -> str:
        issue = next(issue for issue in known_issues.bundled() if issue.id == _OVERRUNS)
        affected = issue.may_affect(self._survey.version)
        return f"known issue {issue.id}, by which more than max_parallel move" if affected else ""


def _breach(budget: Budget, dip: Dip) -> str | None:
    if not budget.breach(dip.fewest_serving, dip.outage):
        return None
    if dip.fewest_serving:
        return f"Only {dip.fewest_serving} would serve, and {budget}"
    how_long = "with no end in sight" if dip.outage == math.inf else f"for up to {in_words(dip.outage)}"
    return f"None would serve {how_long}, and {budget}"


def _unusable_volume(group: Group, volumes: list[Json]) -> Objection | None:
    listed = {(volume["Namespace"], volume["ID"]): volume for volume in volumes}
    for key in sorted(room.csi_volumes(group)):
        if key not in listed:
            return replace(_hidden(f"its volume {key[1]}"), job=group.job.key, group=group.shape.Name)
        if not listed[key]["Schedulable"]:
            return group.objection("no-room", f"its volume {key[1]} has no healthy plugin to attach it")
    return None


def _hidden(what: str) -> Objection:
    return Objection("hidden", f"the token may not see {what}. See {POLICY}", certain=False)


def _shapes(volumes: list[Json]) -> list[shapes.CsiVolume]:
    return [shapes.read(volume, shapes.CsiVolume) for volume in volumes]
