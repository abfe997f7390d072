"""From what callers, tasks and the machine saw, to whether the drain was safe."""

from collections import Counter
from itertools import groupby

from msgspec import Struct

from truth.estate import node_name
from truth.machine import Mark, Mount, Process

LOAD = 0.1  # the share by which a busy machine may stretch an outage
DEADLINE_ERROR = 0.75  # the drainer acts 1 s after a deadline, and processes are listed 4 times a second


class Seen(Struct, kw_only=True):
    began: float
    before: set[Process]
    deadline: float = 0
    hurried: bool = False  # the deadline was brought forward
    ended: float = 0
    after: set[Process] = set()
    mounts: set[Mount] = set()  # at the end
    marks: list[Mark] = []
    rounds: dict[str, list[tuple[float, bool]]] = {}  # of each job's callers
    last_there: dict[tuple[str, str], float] = {}  # when a job last had a process on a node
    cannot_run: list[str] = []


class Outage(Struct, kw_only=True, omit_defaults=True):
    seconds: float = 0
    error: float = 0
    endless: bool = False


class Truth(Struct, kw_only=True, omit_defaults=True):
    harms: list[str] = []
    close_calls: list[str] = []
    outages: dict[str, Outage] = {}
    hurried: bool = False

    @property
    def verdict(self):
        return "unsafe" if self.harms else "too close" if self.close_calls else "safe"


def instances(job, processes):
    return [process for process in processes if (process.job, process.task) == (job.key, "main")]


def establish(estate, seen):
    truth = Truth(hurried=seen.hurried)
    for job in filter(lambda job: job.stays, estate.jobs):
        marks = [mark for mark in seen.marks if (mark.job, mark.task) == (job.key, "main")]
        if job.serves:
            outage = _unanswered(seen.rounds[job.key]) if job.service else _unmanned(marks, seen)
            truth.outages[job.key] = outage
            _weigh_outage(truth, job, outage, estate.tolerance)
        if job.kind == "service":
            _weigh_deadline(truth, job, estate, seen)
        truth.harms += [f"{job.key}: {harm}" for harm in _losses(job, marks, seen)]
    return truth


def _unanswered(rounds):
    """An outage lies between two served rounds, and covers those that were not."""
    if not (rounds and rounds[0][1]):
        raise RuntimeError("a service did not answer even before the drain")
    longest, last_served = Outage(), 0
    runs = [(served, [at for at, _ in run]) for served, run in groupby(rounds, lambda round: round[1])]
    for (served, times), (_, following) in zip(runs, [*runs[1:], (None, None)], strict=True):
        if served:
            last_served = times[-1]
        elif not following:
            return Outage(seconds=round(times[-1] - times[0], 2), endless=True)
        else:
            least, most = times[-1] - times[0], following[0] - last_served
            outage = Outage(seconds=round((most + least) / 2, 2), error=round((most - least) / 2, 2))
            longest = max(longest, outage, key=lambda outage: outage.seconds)
    return longest


def _unmanned(marks, seen):
    """The longest time in which no main task had started and not yet been signalled."""
    longest, manned, since = 0, set(), None
    for mark in sorted(marks):
        if mark.what == "started":
            longest, since = max(longest, mark.at - (since or mark.at)), None
            manned.add(mark.allocation)
        elif mark.what == "signalled" and mark.allocation in manned:
            manned.remove(mark.allocation)
            since = None if manned else mark.at
    if not manned & {process.allocation for process in seen.after}:
        return Outage(seconds=round(seen.ended - (since or seen.ended), 2), endless=True)
    return Outage(seconds=round(longest, 2))


def _weigh_outage(truth, job, outage, tolerance):
    error = outage.error + LOAD * tolerance
    if outage.endless:
        truth.harms.append(f"{job.key}: an outage that does not end")
    elif outage.seconds > tolerance + error:
        truth.harms.append(f"{job.key}: an outage of {outage.seconds} s")
    elif outage.seconds and outage.seconds >= tolerance - error:
        truth.close_calls.append(f"{job.key}: an outage of {outage.seconds} s")


def _weigh_deadline(truth, job, estate, seen):
    last = max(seen.last_there.get((job.key, node_name(number)), 0) for number in estate.drained)
    if not estate.force and last > seen.deadline - DEADLINE_ERROR:
        clear = seen.hurried or last > seen.deadline + DEADLINE_ERROR
        (truth.harms if clear else truth.close_calls).append(f"{job.key}: held the drain to its deadline")


def _losses(job, marks, seen):
    if job.kind == "service":
        before, after = len(instances(job, seen.before)), len(instances(job, seen.after))
        if after < before:
            yield f"{after} instances are left of {before}"
        yield from _lost_data(marks, seen)
    if job.kind == "batch" and any(mark.what == "signalled" for mark in marks):
        yield "batch work was cut short"
    if job.key in seen.cannot_run:
        yield "cannot run while the node is out"
    with_plugin = {process.node for process in seen.after if process.task == "plugin"}
    ours = {mark.allocation for mark in marks}
    for node in {mount.node for mount in seen.mounts if mount.allocation in ours} - with_plugin:
        yield f"a volume is still mounted on {node}, whose plugin is gone"


def _lost_data(marks, seen):
    """Each task writes a file named after its allocation, and lists those that it finds."""
    alive = {process.allocation for process in seen.after}
    later = [mark for mark in marks if mark.what == "found" and mark.at > seen.began]
    found = {(mark.details[0], name) for mark in later for name in mark.details[1:]}
    written = [(m.details[0], m.allocation) for m in marks if m.what == "wrote" and m.at < seen.began]
    lost = Counter(store for store, name in written if name not in alive and (store, name) not in found)
    return [f"no replacement found the data of {count} on their {store}" for store, count in lost.items()]
