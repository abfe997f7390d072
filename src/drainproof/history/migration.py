"""Brings a history of an earlier version up to date as it is loaded. No other code knows the old forms.

Up to version 3 an action was a name with strings, and an end said some things only in its message.
Version 1 also left out what was done by hand, purges of nodes, and refusals.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Union, get_args

import msgspec
from msgspec.structs import fields, replace

from drainproof.errors import BadInput
from drainproof.history import actions
from drainproof.history.records import Action, Allocation, AnyRecord, End, Header, NodeState, Record
from drainproof.support import durations

_KINDS = {kind.__struct_config__.tag: kind for kind in get_args(actions.AnyAsked)}


class _OldAction(Record, frozen=True, kw_only=True, tag="action"):
    name: str
    target: str
    details: dict[str, str] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.name not in _KINDS:
            raise ValueError(f"unknown action {self.name!r}")


_OLD_RECORDS = tuple(_OldAction if kind is Action else kind for kind in get_args(AnyRecord))
decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Union[_OLD_RECORDS])  # noqa: UP007


def upgrade(header: Header, records: list[Record], end: End) -> tuple[Header, list[Record], End]:
    """`records` are what `decoder` has read, in order of time."""
    nodes = {name for state in records if isinstance(state, NodeState) for name in _names(state)}
    records = [_typed(record, nodes) if isinstance(record, _OldAction) else record for record in records]
    if header.version == 1:
        taken = [record for record in records if isinstance(record, Action)]
        header = replace(header, hides_stops_by_hand=True)
        for action in taken:
            if isinstance(action.asked, actions.Cli):
                records = _with_effects(action.at, action.asked.arguments, records)
        records += [*_purged_nodes(taken, records), *_refused_drains(taken, records, header.clock_skew)]
        if taken and "Nomad answered" in end.message:
            records.append(_refusal(taken[-1]))
    return header, sorted(records, key=lambda record: record.at), _with_fields(end)


def _names(node: NodeState) -> tuple[str, str]:
    return node.name, f"{node.name}-{node.id[:8]}"


def _typed(old: _OldAction, nodes: set[str]) -> Action:
    kind = actions.PurgeNode if old.name == "purge" and old.target in nodes else _KINDS[old.name]
    asked = actions.Cli(tuple(old.target.split())) if kind is actions.Cli else kind(old.target)
    for field in fields(kind)[1:]:
        if (text := old.details.get(field.name)) is not None:
            with suppress(msgspec.ValidationError, BadInput):  # as for a count of 2.5
                value = text.split(", ") if field.name == "on" else text
                given = durations.seconds(text) if field.name == "seconds" else value
                asked = replace(asked, **{field.name: msgspec.convert(given, field.type, strict=False)})
    return Action(at=old.at, asked=asked)


def _with_fields(end: End) -> End:
    awaited = re.search(r"for the drain of (.+?) to complete", end.message.partition("\n")[0])
    return replace(
        end,
        awaited_drain=awaited[1] if awaited else "",
        nothing_left="nothing left to wait for" in end.message,
        own_fault=end.message.startswith("the scenario's own code failed"),
    )


def _refusal(action: Action) -> Action:
    return Action(at=action.at, asked=actions.Refused(action.target))


def _with_effects(at: float, words: tuple[str, ...], records: list[Record]) -> list[Record]:
    """Gives the allocations that a command line names the marks that later versions have from Nomad."""
    verb, named = " ".join(words[:2]), {name for word in words[2:] for name in (word, word[:8])}
    stops = verb == "alloc stop" or (verb == "job restart" and "-reschedule" in words)
    skips_delay = any("-no-shutdown-delay" in word for word in words)
    prods = verb in ("alloc signal", "alloc restart", "job restart")
    before = {state.id: state for state in records if isinstance(state, Allocation) and state.at < at}
    meant = {a.id for a in before.values() if named & {a.id[:8], a.job_id} and not a.ended}

    def changed(state: Allocation) -> Allocation:
        return replace(
            state,
            by_hand=state.by_hand or stops,
            skips_delay=state.skips_delay or skips_delay,
            tasks={name: replace(task, prodded=task.prodded or prods) for name, task in state.tasks.items()},
        )

    return [changed(r) if isinstance(r, Allocation) and r.id in meant and r.at >= at else r for r in records]


def _states(node: str, records: list[Record]) -> list[NodeState]:
    return [state for state in records if isinstance(state, NodeState) and node in _names(state)]


def _purged_nodes(taken: list[Action], records: list[Record]) -> Iterator[NodeState]:
    for action in taken:
        if isinstance(action.asked, actions.PurgeNode):
            earlier = [state for state in _states(action.asked.node, records) if state.at < action.at]
            yield from (replace(state, at=action.at, status="purged") for state in earlier[-1:])


def _refused_drains(taken: list[Action], records: list[Record], skew: float) -> Iterator[Action]:
    """Scenarios that expected a refusal ran no job. In the others, a drain that never shows is a hole."""
    if not any(isinstance(action.asked, actions.Run) for action in taken):
        for action in taken:
            if isinstance(action.asked, actions.Drain) and not any(
                state.drain and state.at >= action.at - skew for state in _states(action.asked.node, records)
            ):
                yield _refusal(action)
