"""What a cause is asked about: one failure, in its history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from drainproof.history import actions
from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.records import AgentNote, Fault, Record
from drainproof.history.timeline import Timeline

R = TypeVar("R", bound=Record)

AT_ONCE = 0.1  # for the drainer to hear of a change


@dataclass(frozen=True)
class Scene:
    """Only a rule can say which drain and allocations a failure is about, and when it came."""

    timeline: Timeline
    evidence: Sequence[Record]
    traits: Mapping[str, str | bool]
    drain: DrainSpan | None
    lives: Sequence[Life]
    at: float

    def has(self, trait: str, value: str) -> bool:
        return self.traits.get(trait) == value

    def shown(self, kind: type[R]) -> list[R]:
        """The evidence of one kind, in order of time."""
        return [record for record in self.evidence if isinstance(record, kind)]

    @property
    def suspects(self) -> Sequence[Life]:
        """The allocations that it is about, or all of them if it does not say."""
        return self.lives or list(self.timeline.lives.values())

    @property
    def given_up(self) -> list[Life]:
        """The allocation that Nomad did not wait for, if the servers had taken it for ended by then."""
        waited_for = self.lives[1:] if self.has("fault", "plugin-stopped-first") else self.lives[:1]
        lives = waited_for if self.lives else self.suspects
        return [life for life in lives if life.over_at <= self.at]

    def is_about(self, job_id: str) -> bool:
        """False if a wait ran out that names another job."""
        end = self.timeline.end
        return end.how != "timeout" or job_id in end.message.partition("\n")[0]

    def was_asked(self, kind: type[actions.Asked], word: str, start: float, end: float) -> bool:
        """Whether the scenario asked for that between these moments, or ran a command with that word."""
        commands = self.timeline.asked(actions.Cli, start, end)
        arguments = (argument for command in commands for argument in command.arguments)
        return bool(self.timeline.asked(kind, start, end)) or any(word in argument for argument in arguments)

    def client_had(self, fault: str, node_id: str, start: float, end: float) -> bool:
        """Whether that node's client had such a fault between these moments."""
        wanted = fault, self.timeline.node_name(node_id)
        return any((each.name, each.agent) == wanted for each in self.timeline.between(Fault, start, end))

    def logged(self, *words: str) -> bool:
        """Whether an agent has said all of this in one line about one of its allocations."""
        lines = (note.text for note in self.timeline.all(AgentNote))
        ours = (line for line in lines if any(life.placed.id in line for life in self.lives))
        return any(all(word in line for word in words) for line in ours)


Cause = Callable[[Scene], bool]

CAUSES: dict[str, Cause] = {}


def name_of(check: Cause) -> str:
    return check.__name__.replace("_", "-")


def cause(check: Cause) -> Cause:
    """Lets a user's known issue name this question. A bug does so for its own cause."""
    CAUSES[name_of(check)] = check
    return check
