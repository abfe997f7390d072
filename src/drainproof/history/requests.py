"""What a scenario asked of Nomad, and for how long each request may have been under way."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from drainproof.history import actions
from drainproof.history.records import Action
from drainproof.history.timeline import Timeline

# A scenario waits for each answer. Only a request from another thread can overtake one, and not by much.
_OVERLAP = 1.0
_SLOWEST = 30.0


@dataclass(frozen=True)
class Request:
    action: Action
    until: float
    answered: bool  # Nomad said that it had carried it out


def taken(timeline: Timeline) -> list[Action]:
    """The actions that Nomad did not refuse, in order of time."""
    refused, found = set(), []
    for action in reversed(timeline.all(Action)):
        if isinstance(action.asked, actions.Refused):
            refused.add(action.target)
        elif action.target in refused:
            refused.remove(action.target)
        else:
            found.append(action)
    return found[::-1]


def of_nodes(timeline: Timeline) -> dict[str, list[Request]]:
    """By the node's name, without those that Nomad certainly turned down."""
    asked: dict[str, list[Action]] = defaultdict(list)
    for action in timeline.all(Action):
        if isinstance(action.asked, actions.OnNode):
            asked[action.target].append(action)
    answered = set(map(id, taken(timeline)))
    return {name: list(_in_turn(timeline, each, answered)) for name, each in asked.items()}


def _in_turn(timeline: Timeline, asked: list[Action], answered: set[int]) -> Iterator[Request]:
    for action, following in pairwise([*asked, None]):
        assert action
        until = max(following.at if following else math.inf, action.at + timeline.allow(_OVERLAP))
        until = min(until, timeline.due(action.at, timeline.allow(_SLOWEST)))
        if id(action) in answered:
            yield Request(action, until, answered=True)
        elif timeline.servers_were_out(action.at, until) or timeline.end.how == "inconclusive":
            yield Request(action, math.inf, answered=False)  # only the answer may have been lost


def commands(timeline: Timeline, *verbs: str, until: float = math.inf) -> list[Action]:
    """The command lines that begin with one of these verbs, and `operator api`, which can do anything."""
    starts = tuple(f"{verb} " for verb in (*verbs, "operator api", "operator snapshot restore"))
    return [
        action
        for action in timeline.between(Action, 0, until)
        if isinstance(action.asked, actions.Cli) and f"{action.target} ".startswith(starts)
    ]
