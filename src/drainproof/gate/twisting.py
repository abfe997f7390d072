"""Which twisted runs a gate has beside the plain ones."""

from typing import NamedTuple

from drainproof.judging.results import Shard
from drainproof.support.builds import Build
from drainproof.twisting.twist import NONE, RANDOM


class Twisting(NamedTuple):
    """None stands for what was left open."""

    share: float | None = None
    seed: int | None = None
    twists: tuple[str, ...] = ()

    @classmethod
    def of(cls, shard: Shard) -> "Twisting":
        return cls(shard.twist_share if shard.twists else 0, shard.seed, shard.twists)

    def settled_for(self, candidate: Build) -> "Twisting":
        """Each build gets its own twists, on which its shards agree and which a second try cannot dodge."""
        seed = int(candidate.sha256[:6], 16) if self.seed is None else self.seed
        share = 0 if self.twists == (NONE,) else 1 if self.share is None else self.share
        return Twisting(share, seed, self.twists or (RANDOM,))

    def meets(self, asked: "Twisting") -> bool:
        return (self.share or 0) >= (asked.share or 0) and asked.seed in (None, self.seed)

    @property
    def arguments(self) -> list[str]:
        twists = [f"--twist={name}" for name in (NONE, *self.twists)]
        return [*twists, f"--seed={self.seed}", f"--twist-share={self.share}"] if self.share else []

    def __str__(self) -> str:
        if not self.share:
            return "No twists."
        part = "every scenario" if self.share == 1 else f"{self.share * 100:g}% of the scenarios"
        return f"Twists: {', '.join(self.twists)}, for {part}, with --seed {self.seed}."
