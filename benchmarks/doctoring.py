"""Doctors one record of a real history at a time, and lists what the judge still lets pass.

    python benchmarks/doctoring.py [--seed 1] [--each 20] [--show KIND] [HISTORY...]

Without a history, it takes every recording in tests/histories that is `passed` or `known`. Not all that stays
green is a miss, since much of it is what a correct Nomad could have done too. So read the list.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import msgspec
from msgspec.structs import replace

from drainproof.history.file import History
from drainproof.history.records import AnyRecord
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge

RECORDINGS = Path(__file__).parent.parent / "tests" / "histories"
GREEN = ("passed", "known")
DELAY, AFTERWARDS = 60.0, 600.0
NOMADS = ("node", "allocation", "job", "service", "task", "csi")  # the kinds that say what Nomad did

Json = dict[str, Any]
Doctored = tuple[str, list[Json]] | None  # what was done, and the records, of which the last is the end

OTHER: dict[str, dict[str, Callable[[Any], Any]]] = {
    "node": {
        "status": lambda status: "down" if status == "ready" else "ready",
        "eligible": lambda eligible: not eligible,
        "drain": lambda drain: None if drain is not None else {},
        "drain.force": lambda force: not force,
        "drain.ignore_system": lambda ignore: not ignore,
        "last_drain.status": lambda status: "canceled" if status == "complete" else "complete",
        "deadline_reached": lambda reached: not reached,
    },
    "allocation": {
        "desired": lambda desired: "stop" if desired == "run" else "run",
        "status": lambda status: "complete" if status in ("pending", "running") else "running",
        "marked": lambda marked: not marked,
        "healthy": lambda healthy: None if healthy else True,
        "previous_id": lambda _: None,
    },
    "job": {"stopped": lambda stopped: not stopped},
    "service": {"registered": lambda registered: not registered},
}
TELLING = {
    "node": ("drain", "status", "eligible"),
    "allocation": ("desired", "marked", "status", "healthy"),
    "job": ("stopped", "version"),
    "service": ("registered",),
}


def is_same_object(one: Json, other: Json) -> bool:
    return "id" in one and all(one.get(key) == other.get(key) for key in ("kind", "id", "namespace"))


def news(records: list[Json], position: int) -> str:
    """What the record tells, such as `allocation desired=stop`. Nothing, if it only repeats the gist."""
    record = records[position]
    if (kind := record["kind"]) == "task":
        return f"task {record['what']}" if record["what"] in ("start", "signal", "exit") else ""
    if kind == "csi":
        return f"csi {record['call']} {record['phase']}" if "Volume" in record["call"] else ""
    if not (before := [other for other in records[:position] if is_same_object(record, other)]):
        return f"{kind} new"
    for key in TELLING[kind]:
        if (value := record.get(key)) != before[-1].get(key):
            return f"{kind} {key}={'set' if isinstance(value, dict) or key == 'version' else value}"
    return ""


def drop(records: list[Json], position: int, random: Random) -> Doctored:
    """With all that follows of its object, since each event repeats what the last one said."""
    record = records[position]
    rest = [other for other in records[position + 1 :] if not is_same_object(record, other)]
    return news(records, position), records[:position] + rest


def repeat(records: list[Json], position: int, random: Random) -> Doctored:
    """An allocation comes a second time, under another id. Anything else comes again later."""
    record, label = records[position], news(records, position)
    if label == "allocation new":
        text = msgspec.json.encode(
            [r for r in records if record["id"] in (r.get("id"), r.get("allocation_id"))]
        )
        twin = msgspec.json.decode(text.replace(record["id"].encode(), record["id"][::-1].encode()))
        return label, records[:-1] + twin + records[-1:]
    changes = [other["at"] for other in records[position + 1 :] if is_same_object(record, other)]
    if "id" in record and not changes:
        return None  # it would say nothing new
    again = record | {"at": random.uniform(changes[0] if changes else record["at"], records[-1]["at"])}
    return label, [*records[:-1], again, records[-1]]


def delay(records: list[Json], position: int, random: Random) -> Doctored:
    """It and all that follows come a minute later, by every clock."""
    since = records[position]["at"]
    past = {moment for record in records if record["at"] < since for moment in moments(record)}

    def later(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: later(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [later(part) for part in value]
        return value + DELAY if is_moment(value) and value not in past else value

    return news(records, position), later(records)


def flip(records: list[Json], position: int, random: Random) -> Doctored:
    """One field has another value, until Nomad next changes it."""
    record = records[position]
    if not (fields := OTHER.get(record["kind"])):
        return None
    path = random.choice(sorted(fields))
    outer, _, key = path.rpartition(".")

    def holder(state: Json) -> Any:
        return state.get(outer) if outer else state

    if holder(record) is None or (was := holder(record).get(key)) == (value := fields[path](was)):
        return None
    flipped = list(records)
    for place, state in enumerate(records[position:], position):
        if is_same_object(record, state):
            if holder(state) is None or holder(state).get(key) != was:
                break
            flipped[place] = state | ({outer: state[outer] | {key: value}} if outer else {key: value})
    return f"{record['kind']} {path} to {value}", flipped


def is_moment(value: Any) -> bool:
    return isinstance(value, float) and value > 1e9


def moments(value: Any) -> Iterator[float]:
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from moments(part)
    elif is_moment(value):
        yield value


def doctored(history: History, random: Random, count: int) -> Iterator[tuple[str, float, History]]:
    """Only what happened from the first drain or fault on, since a scenario's set-up promises nothing."""
    records = msgspec.to_builtins([*history.records, history.end])
    began = next((r["at"] for r in records if r["kind"] == "fault" or r.get("drain") is not None), None)
    places = [
        position
        for position, record in enumerate(records)
        if began and record["at"] >= began and record["kind"] in NOMADS and news(records, position)
    ]
    choices = [(doctor, position) for doctor in (drop, repeat, delay, flip) for position in places]
    for doctor, position in random.sample(choices, min(count, len(choices))):
        if done := doctor(records, position, random):
            *changed, end = msgspec.convert(done[1], list[AnyRecord])
            changed.sort(key=lambda record: record.at)
            at = records[position]["at"] - history.header.at
            yield f"{doctor.__name__} {done[0]}", at, History(history.header, changed, end)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("histories", nargs="*", type=Path, default=sorted(RECORDINGS.glob("*.jsonl")))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=20, help="tries for each history")
    parser.add_argument("--show", default="", help="list each green case whose kind begins with this")
    given = parser.parse_args()

    judge, tried, outcomes = Judge.load(), Counter[str](), Counter[str]()
    green: dict[str, list[str]] = defaultdict(list)
    for path in given.histories:
        history = History.load(path)
        # Given time, what is left undone shows. But some recordings end while Nomad still has work to do.
        longer = History(
            history.header, history.records, replace(history.end, at=history.end.at + AFTERWARDS)
        )
        if history := next((h for h in (longer, history) if judge(Timeline(h)).outcome in GREEN), None):
            random = Random(f"{given.seed} {history.header.at}")
            for kind, at, changed in doctored(history, random, given.each):
                outcome = judge(Timeline(changed)).outcome
                tried[kind] += 1
                outcomes[outcome] += 1
                if outcome in GREEN:
                    green[kind].append(
                        f"{path.parent.name if path.stem == 'history' else path.stem} at {at:.2f} s"
                    )

    for kind, cases in sorted(green.items(), key=lambda each: -len(each[1])):
        print(f"{len(cases):4} of {tried[kind]:<4} {kind:48} {cases[0]}")
        if given.show and kind.startswith(given.show):
            print(*(f"{'':62}{case}" for case in cases[1:]), sep="\n")
    total, missed, unsure = tried.total(), sum(map(len, green.values())), outcomes["inconclusive"]
    print(f"{missed} of {total} stayed green ({missed / total:.0%}), and {unsure} were inconclusive")


if __name__ == "__main__":
    main()
