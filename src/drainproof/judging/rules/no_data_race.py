import re
from collections.abc import Iterator

from drainproof.history.records import AgentNote
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import Observation, Violation, rule

_ACCESS = re.compile(
    r"^(?:Previous )?(?:atomic )?(?:read|write) at .*\n(?:  .*\n?)+", re.MULTILINE | re.IGNORECASE
)
_FRAME = re.compile(r"^  (\S+)\(.*\)\n +(\S+:\d+)", re.MULTILINE)


@rule("no-data-race", "no agent has a data race", needs_every_event=False, traits={"between": ()})
def no_data_race(timeline: Timeline) -> Iterator[Observation]:
    """Only a binary built with `-race` reports them. Each pair of places counts once, over all agents."""
    seen = set()
    for note in timeline.all(AgentNote):
        if note.what == "race":
            stacks = _ACCESS.findall(note.text)[:2]
            places = tuple(sorted(map(_place, stacks)))
            if places not in seen:
                seen.add(places)
                yield Violation(
                    f"{note.agent} had a data race between {' and '.join(line for _, line in places)}\n"
                    + ("".join(stacks) or note.text).rstrip(),
                    [note],
                    {"between": " and ".join(function for function, _ in places)},
                )


def _place(stack: str) -> tuple[str, str]:
    """The innermost function that is not the runtime's, which only does a map's or a slice's work for it."""
    frames = _FRAME.findall(stack)
    own = (frame for frame in frames if not frame[0].startswith(("runtime.", "internal/", "reflect.")))
    function, line = next(own, frames[0] if frames else ("unknown", "unknown"))
    return re.sub(r"[(*)]", "", function.rpartition("/")[2]), "/".join(line.split("/")[-2:])
