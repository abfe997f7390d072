"""What each task was sent and in which order, how it exited, and what its client said of it."""

from collections.abc import Iterator
from functools import partial
from itertools import permutations

from drainproof.diff.fact import Fact, Steps
from drainproof.diff.facts.reading import Json, Reading, once, role, yes
from drainproof.history.lives import Life, TaskRun
from drainproof.model import stopping
from drainproof.nomad.api import decode

_KEPT = 10  # of a task's events
_OF_SIBLINGS = ("Leader Task Dead", "Main Tasks Dead", "Sibling Task Failed")  # if it has not gone by then
_BEFORE_THE_START = ("Received", "Task Setup", "Driver")


def facts(reading: Reading) -> Iterator[Fact]:
    for life in reading.lives:
        view = reading.view("allocations", life.placed.id) or {}
        for task in life.tasks.values():
            yield from _course(reading, life, task)
            if state := view.get("TaskStates", {}).get(task.name):
                yield from _events(reading, life, task, state)
        if life.stopped and life.ended and not life.lost:
            yield from _order(reading, life)


def _was_settled(life: Life) -> bool:
    """It was up and running when it was told to stop. A stop that meets a start can go many ways."""
    before = life.stopped and life.state_at(life.stopped.at)
    return bool(before and before.status == "running" and (before.healthy or life.job_type != "service"))


def _course(reading: Reading, life: Life, task: TaskRun) -> Iterator[Fact]:
    if not (life.ended and _was_settled(life)) or life.lost or life.last.status == "removed":
        return
    of, who = f"{reading.group(life)}/{task.name}", f"a task of {role(life)}"
    fact = partial(Fact, of=of, steady=reading.calm, job_id=life.placed.job_id)
    if task.notes:
        notes = (n for n in task.notes if n.what != "alive")
        told = once(f"{n.what} {n.detail}".strip() if n.what == "signal" else n.what for n in notes)
        yield fact(f"The notes of {who}", value=told)
    ending = "never started" if not task.started_at else "killed" if task.killed else "exited by itself"
    yield fact(f"The end of {who}", value=(ending,))
    yield fact(f"The number of restarts of {who}", value=task.reported.restarts, steady=False)
    spec = life.spec_of(task.name)
    if spec and life.stopped and task.signalled_at and not (life.skips_delay or life.prodded):
        delay = spec.shutdown_delay + life.groups[-1].shutdown_delay
        if delay >= 1 and life.stopped.modified_at:
            waited = task.signalled_at - life.stopped.modified_at > 0.9 * delay
            yield fact(f"Whether the signal of {who} waits for its shutdown_delay", value=yes(waited))
    for events in life.services.values():
        gone = next((event.at for event in events if not event.registered), None)
        if reading.calm and gone and task.signalled_at and life.owner_of(events[0]) in (None, task.name):
            about = f"The wait from the deregistration of a service to the signal of {who}"
            service = f"{of} and {reading.plain(events[0].name)}"
            yield fact(about, of=service, value=task.signalled_at - gone, steady=False)


def _order(reading: Reading, life: Life) -> Iterator[Fact]:
    """Only of tasks that have different turns. The others race."""
    turns = {
        task.name: 3 if stopping.runs_afterwards(spec) else stopping.turn(spec)
        for task in life.tasks.values()
        if (spec := life.spec_of(task.name)) and (task.signalled_at or stopping.runs_afterwards(spec))
    }
    for first, second in permutations(turns, 2):
        exited_at, then = life.tasks[first].noted("exit"), life.tasks[second]
        reached_at = then.noted("start") if turns[second] == 3 else then.signalled_at
        if turns[first] < turns[second] and exited_at and reached_at and _was_settled(life):
            yield Fact(
                f"Whether one task of {role(life)} has exited before the next has its turn",
                f"{reading.group(life)}/{first} and {second}",
                yes(exited_at <= reached_at),
                steady=reading.calm,
                job_id=life.placed.job_id,
            )


def _events(reading: Reading, life: Life, task: TaskRun, state: Json) -> Iterator[Fact]:
    of, events = f"{reading.group(life)}/{task.name}", state.get("Events", [])
    # The order to skip a delay races with the stop itself, on its way to the task.
    fact = partial(Fact, steady=reading.calm and not life.skips_delay, job_id=life.placed.job_id)
    settled = bool(life.ended and _was_settled(life) and state.get("State") == "dead")
    types = [event.get("Type", "") for event in events]
    for event, name in zip(events, types, strict=True):
        garbled = decode.lost_status(event) or (name == "Terminated" and task.killed)
        if (settled or name in (*_BEFORE_THE_START, "Started")) and not garbled:
            about = f"The task event “{name}”"
            yield fact(about, f"{of}, {role(life)}" if settled else of, _said(reading, event))
    if len(events) < _KEPT and "Started" in types:
        start = types.index("Started")
        origin = "a replacement's" if life.placed.previous_id else "a"
        yield fact(f"The events of {origin} task before it starts", of, once(types[:start]))
        if settled:
            own = tuple(sorted({*types[start:]}.difference(_OF_SIBLINGS)))
            yield fact(f"The later events of a task of {role(life)}", of, own)
        if settled and len(life.tasks) > 1:
            told = tuple(name for name in _OF_SIBLINGS if name in types)
            yield fact(f"What a task of {role(life)} is told of the others", of, told, steady=False)
    if settled:
        shown = reading.fields(state, without=("Events", "Restarts", "LastRestart"))
        yield fact(f"The last state of a task of {role(life)}", of, shown)


def _said(reading: Reading, event: Json) -> Steps:
    """Its message, and each field that does more than repeat a part of that."""
    message = reading.plain(event.get("DisplayMessage", ""))
    fields = reading.fields(event, without=("Type", "Time", "DisplayMessage", "StartDelay", "start_delay"))
    return message, *(field for field in fields if field.partition(": ")[2] not in message)
