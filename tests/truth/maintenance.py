"""A real maintenance, with callers: first by the product's plan, and then wherever `ready` says go."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from truth import breaches, callers, polling
from truth.drain import LONGEST, STEP, longest_silence
from truth.estate import node_name
from truth.product import Rehearsal

WAVES = 3  # after so many, only one more go is acted on
_PASSING = {"unsettled", "draining", "deployment"}


class Wave(Struct, kw_only=True, omit_defaults=True):
    nodes: list[int]
    planned: bool = False
    status: int | None  # of `ready`
    said: str = ""
    began: float = 0  # 0 if it was not drained
    hurried: bool = False  # it stood still, so its deadline was brought forward
    breaches: list[str] = []
    close_calls: list[str] = []


class Maintenance(Struct, kw_only=True):
    plan: Rehearsal
    waves: list[Wave]


def maintain(premises, product):
    estate, stop = premises.estate, threading.Event()
    (premises.folder / "budgets.yaml").write_text(json.dumps(_budgets_file(estate)))
    plan = product.plan(premises)
    with product.ready(premises) as ask, ThreadPoolExecutor(len(estate.jobs)) as threads:
        try:
            calling = {
                job.key: threads.submit(callers.count, premises.http, job, stop)
                for job in estate.jobs
                if job.serves and job.service
            }
            operator = _Operator(premises, ask)
            (premises.folder / "batch-ends").write_text(str(time.time() + estate.batch_time))
            if plan.verdict in ("safe", "unsafe"):
                operator.follow(plan.answer["waves"])
            operator.go_where_ready()
            operator.await_rest()
        finally:
            stop.set()
        rounds = {key: future.result() for key, future in calling.items()}
    breaches.assign(estate, operator.waves, rounds, premises.machine.marks(), time.time())
    return Maintenance(plan=plan, waves=operator.waves)


def _budgets_file(estate):
    """It accepts the findings that break no budget, or they would keep many nodes out of the plan."""
    harmless = {"group": "app", "findings": ["disk-lost", "batch-cut-short"]}
    return {
        "budgets": [{"job": j.key, **j.budget} for j in estate.jobs if j.budget and not j.budget_in_meta],
        "accepted": [{"namespace": job.namespace, "job": job.name, **harmless} for job in estate.jobs],
    }


class _Operator:
    def __init__(self, premises, ask):
        self._premises, self._estate, self._ask = premises, premises.estate, ask
        self._marks, self._changed = None, 0
        self.waves = []

    def follow(self, waves):
        """A plan stands on its own, so a wave is drained even if `ready` says no once all is at rest."""
        for step in waves:
            close, nodes, reopen = ([_number(n) for n in step[key]] for key in ("close", "nodes", "reopen"))
            self._premises.set_eligibility(close, "ineligible")
            wave = self._asked(nodes, planned=True)
            if wave.status != 0:
                self.await_rest()
            self._take_down(wave, self._estate.deadline, reopen)
        self._premises.set_eligibility(range(1, len(self._estate.nodes) + 1), "eligible")

    def go_where_ready(self):
        estate, gos = self._estate, max(WAVES - len(self.waves), 1)
        singles = [[n] for n in range(1, len(estate.nodes) + 1) if (n,) != estate.drained]
        random.Random(repr(estate)).shuffle(singles)
        for nodes in [list(estate.drained), *singles]:
            busy = any(polling.occupants(self._premises, node_name(number)) for number in nodes)
            if busy and gos and (wave := self._asked(nodes, planned=False)).status == 0:
                self._take_down(wave, -1 if estate.force else estate.deadline, nodes)
                gos -= 1

    def _asked(self, nodes, *, planned):
        """From the moment that the last wave's nodes are back, so that a hasty go would be acted on."""
        while True:
            status, said = self._ask(nodes, force=self._estate.force and not planned)
            passing = status == 1 and any(f'"reason": "{reason}"' in said for reason in _PASSING)
            if not passing or self._stands_still():
                self.waves.append(Wave(nodes=nodes, planned=planned, status=status, said=said))
                return self.waves[-1]
            time.sleep(2 * STEP)

    def _take_down(self, wave, deadline, reopen):
        premises, names = self._premises, [node_name(number) for number in wave.nodes]
        premises.set_eligibility(wave.nodes, "ineligible")
        wave.began = self._changed = time.time()
        premises.drain(wave.nodes, deadline)
        while self._has_work(wave.nodes) or any(polling.occupants(premises, name) for name in names):
            if self._stands_still():
                if wave.hurried:  # as with a mount whose plugin is gone, which the reboot ends
                    break
                premises.drain(wave.nodes, -1)
                wave.hurried, self._changed = True, time.time()
            if time.time() > wave.began + LONGEST:
                raise TimeoutError(f"{names} had not emptied after {LONGEST} s")
            time.sleep(2 * STEP)
        time.sleep(self._estate.downtime)
        premises.cancel(premises.draining())  # Nomad can leave an empty node draining
        premises.set_eligibility(reopen, "eligible")
        self._changed = time.time()

    def _has_work(self, nodes):
        names, allocations = set(map(node_name, nodes)), self._premises.allocations()
        return any(
            a["NodeName"] in names and a["ClientStatus"] in ("pending", "running") for a in allocations
        )

    def _stands_still(self):
        if self._marks != (marks := len(self._premises.machine.marks())):
            self._marks, self._changed = marks, time.time()
        return time.time() > self._changed + longest_silence(self._estate)

    def await_rest(self):
        while not (self._is_whole() or self._stands_still()):
            time.sleep(2 * STEP)
        time.sleep(2 * callers.COUNT_PAUSE)

    def _is_whole(self):
        machine = self._premises.machine
        marks, alive = machine.marks(), {p.allocation for p in machine.processes() if p.task == "main"}
        alive -= {mark.allocation for mark in marks if (mark.task, mark.what) == ("main", "signalled")}
        for job in filter(lambda job: job.serves, self._estate.jobs):
            sign = job.key, "main", "listens" if job.service else "started"
            up = alive & {mark.allocation for mark in marks if (mark.job, mark.task, mark.what) == sign}
            if len(up) < self._estate.instances_of(job):
                return False
        services = (a for a in self._premises.allocations() if a["JobType"] == "service")
        running = (a for a in services if a["DesiredStatus"] == "run")
        return all((a.get("DeploymentStatus") or {}).get("Healthy") is not None for a in running)


def _number(name):
    return int(name.rpartition("-")[2])
