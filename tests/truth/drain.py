"""The real drain, with its callers, purges and collections, until nothing more happens."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from drainproof import eventually
from drainproof.errors import WaitTimeout
from truth import callers, polling
from truth.estate import BEFORE_REHEARSAL, node_name
from truth.facts import Seen, instances

STEP = 0.25
LONGEST = 300
LAUNCH_PATIENCE = 10


def disturbances(premises):
    """Each purge and collection with its moment, in order."""
    estate = premises.estate
    purges = [(job.purged_at, partial(premises.purge, job)) for job in estate.jobs if not job.stays]
    return sorted([*purges, *((at, premises.collect) for at in estate.collections)], key=lambda p: p[0])


def drain(premises, ask):
    """Returns what was seen, and the answers of `why`."""
    estate, machine = premises.estate, premises.machine
    ask(node_name(estate.drained[0]))  # the first answer takes longest, and must not cost the drain's start
    stop = threading.Event()
    with ThreadPoolExecutor(len(estate.jobs) + 1) as threads:
        try:
            calling = {
                job.key: threads.submit(callers.call, premises.http, job, stop)
                for job in estate.jobs
                if job.serves and job.service
            }
            _lead_up(premises)
            seen = Seen(before=machine.processes(), began=time.time())
            (premises.folder / "batch-ends").write_text(str(seen.began + estate.batch_time))
            premises.drain(estate.drained, -1 if estate.force else estate.deadline)
            asking = threads.submit(polling.poll, premises, ask, seen.began, stop)
            _follow(premises, seen)
        finally:
            stop.set()
        seen.rounds = {key: future.result() for key, future in calling.items()}
        polls = asking.result()
    seen.ended, seen.marks = time.time(), machine.marks()
    seen.after, seen.mounts = machine.processes(), machine.mounts()
    seen.cannot_run = [job.key for job in estate.jobs if job.kind == "periodic" and not _runs(premises, job)]
    return seen, polls


def _lead_up(premises):
    early = [(at, act) for at, act in disturbances(premises) if BEFORE_REHEARSAL < at < 0]
    # The pause gives every outage a served call before it.
    zero = time.time() + 3 * callers.PAUSE - min((at for at, _ in early), default=0)
    for at, act in [*early, (0, lambda: None)]:
        time.sleep(max(zero + at - time.time(), 0))
        act()


def _follow(premises, seen):
    estate, machine = premises.estate, premises.machine
    due = [(at, act) for at, act in disturbances(premises) if at >= 0]
    seen.deadline = seen.began + estate.deadline
    state, changed = None, seen.began
    while (now := time.time()) < seen.began + LONGEST:
        while due and seen.began + due[0][0] <= now:
            due.pop(0)[1]()
        processes, draining, allocations = machine.processes(), premises.draining(), premises.allocations()
        seen.last_there |= {(process.job, process.node): now for process in processes}
        statuses = {each["ID"]: each["ModifyIndex"] for each in allocations}
        if state != (state := (processes, draining, statuses, machine.mounts(), len(machine.marks()))):
            changed = now
        starting = any(each["ClientStatus"] == "pending" for each in allocations)
        if not (due or draining or starting) and now > changed + 1 and _is_whole(premises, seen, processes):
            return
        if not due and now > changed + longest_silence(estate) + 30 * starting:
            if not draining or now > seen.deadline:
                return
            # Nothing is left to wait for but the deadline, so it may as well come now.
            premises.drain(draining, -1)
            seen.deadline, seen.hurried, changed = now, True, now
        time.sleep(STEP)
    raise TimeoutError(f"the estate had not come to rest after {LONGEST} s")


def _is_whole(premises, seen, processes):
    estate = premises.estate
    listening = {mark.allocation for mark in premises.machine.marks() if mark.what == "listens"}
    for job in filter(lambda job: job.serves, estate.jobs):
        up = [p for p in instances(job, processes) if p.allocation in listening or not job.service]
        if len(up) < (len(instances(job, seen.before)) if job.kind == "service" else 1):
            return False
    return not any(polling.occupants(premises, node_name(number)) for number in estate.drained)


def longest_silence(estate):
    """No timer of the estate runs for so long without a trace."""
    timers = [estate.batch_time for job in estate.jobs if job.kind == "batch" and estate.batch_time < LONGEST]
    for job in estate.jobs:
        timers += [job.group_delay + job.task_delay, job.kill_timeout * job.deaf, job.min_healthy_time + 1]
        timers += [job.boot, job.prestart, job.poststop]
    return max(timers) + 7


def _runs(premises, job):
    def has_started():
        marks = premises.machine.marks()
        return any(mark.job == job.key and mark.at > launched for mark in marks)

    launched = time.time()
    premises.launch(job)
    with suppress(WaitTimeout):
        return eventually(has_started, timeout=LAUNCH_PATIENCE)
    return False
