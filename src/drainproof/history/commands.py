"""What was done by hand, where only the scenario's own actions tell."""

from collections.abc import Iterable, Mapping

from drainproof.history.lives import Life
from drainproof.history.records import Action


def apply(actions: Iterable[Action], lives: Iterable[Life]) -> None:
    """Tells each life of a history of version 1 what later histories have in its events."""
    named: dict[str, list[Life]] = {}
    for life in lives:
        for name in life.placed.id[:8], life.placed.job_id:
            named.setdefault(name, []).append(life)
    for action in actions:
        words = action.target.split() if action.name == "cli" else []
        verb = " ".join(words[:2])
        for life in (life for word in words[2:] for life in named.get(word) or named.get(word[:8], [])):
            if life.placed.at < action.at and not (life.ended and life.ended.at < action.at):
                stops = verb == "alloc stop" or (verb == "job restart" and "-reschedule" in words)
                life.by_hand |= stops and not (life.marked and life.marked.at < action.at)
                life.skips_delay |= any("-no-shutdown-delay" in word for word in words)
                life.prodded |= verb in ("alloc signal", "alloc restart", "job restart")


def note_prods(actions: Iterable[Action], lives: Mapping[str, Life]) -> None:
    """A client's report of a signal or a restart is lost if the servers delete the allocation first."""
    for action in actions:
        if action.name in ("signal-allocation", "restart-allocation") and (life := lives.get(action.target)):
            life.ever_prodded_by_hand = True
            life.prodded |= life.last.status == "removed"
