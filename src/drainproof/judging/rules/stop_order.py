from collections.abc import Iterator

from drainproof.history.lives import Life, TaskRun
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.stops import EARLY, judged_stops, running_at, was_interrupted
from drainproof.model import stopping

_TOGETHER = 1.0


@rule(
    "stop-order",
    "a leader stops first, then the other main tasks together, then sidecars, and then poststop tasks run",
    traits={"fault": ("out-of-turn", "one-by-one", "poststop-early", "poststop-skipped")},
)
def stop_order(timeline: Timeline) -> Iterator[Observation]:
    """For an allocation that the servers stop, unless its tasks were signalled or restarted meanwhile."""
    for life, stop in judged_stops(timeline):
        tasks = [
            task
            for task in running_at(life, stop)
            if (task.stopping_at or stop.modified_at) >= stop.modified_at
        ]
        if tasks and len(life.tasks) > 1 and not (life.prodded or life.last.timed_out):
            yield from _judge_turns(timeline, life, stop, tasks)
            yield from _judge_poststop(timeline, life, stop, tasks)


def _turn(life: Life, task: TaskRun) -> int:
    spec = life.spec_of(task.name)
    return stopping.turn(spec) if spec else 0


def _judge_turns(
    timeline: Timeline, life: Life, stop: Allocation, tasks: list[TaskRun]
) -> Iterator[Observation]:
    for task in tasks:
        turn, told_at = _turn(life, task), task.signalled_at or task.stopping_at
        for other in tasks if told_at else ():
            who, others_turn = f"task {task.name} of {timeline.label(stop.id)}", _turn(life, other)
            evidence = [
                stop,
                *(note for run in (task, other) for note in run.notes if note.what in ("signal", "exit")),
            ]
            if others_turn < turn and (other.last_alive_at or 0) > (told_at or 0) + EARLY:
                yield Violation(
                    f"{who} was stopped while {other.name} still ran",
                    evidence,
                    {"fault": "out-of-turn"},
                    lives=[life],
                )
            elif (
                others_turn == turn
                and task.stopping_at
                and other.stopping_at
                and task.stopping_at > other.stopping_at + timeline.allow(_TOGETHER)
                and not was_interrupted(timeline, life, stop)
            ):
                message = f"{who} was stopped {task.stopping_at - other.stopping_at:.1f} s after {other.name}"
                yield Violation(
                    message,
                    evidence,
                    {"fault": "one-by-one"},
                    (other.stopping_at, task.stopping_at),
                    lives=[life],
                )
            elif other is not task:
                yield HELD


def _judge_poststop(
    timeline: Timeline, life: Life, stop: Allocation, tasks: list[TaskRun]
) -> Iterator[Observation]:
    mains = [task for task in tasks if (spec := life.spec_of(task.name)) and not spec.hook]
    for name, task in life.tasks.items() if mains else ():
        if not stopping.runs_afterwards(life.spec_of(name)):
            continue
        who = f"the poststop task {name} of {timeline.label(stop.id)}"
        if task.started_at and any((main.last_alive_at or 0) > task.started_at + EARLY for main in mains):
            yield Violation(
                f"{who} started while a main task still ran",
                [stop, *task.notes[:1]],
                {"fault": "poststop-early"},
                lives=[life],
            )
        elif task.started_at:
            yield HELD
        elif life.ended and life.ended.status == "complete" and task.reported.state == "dead":
            yield Violation(
                f"{who} never ran", [stop, life.ended], {"fault": "poststop-skipped"}, lives=[life]
            )
