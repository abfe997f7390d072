"""What each command printed and how it exited, and whether an agent crashed."""

import re
from collections import Counter
from collections.abc import Iterator

from drainproof.diff.fact import Fact
from drainproof.diff.facts.reading import Reading
from drainproof.history.records import Answer

# A monitor tells only of the changes that fall between two of its looks.
_PROGRESS = re.compile(r'(TIME: )?(==> )?(TIME: )?(Alloc|Allocation|Evaluation|Deployment) ["(\w]')
# The paragraphs of a status that are about the machine.
_MACHINE = re.compile(r"(Allocated|Allocation|Host|Task) Resource|Task \"[^\"]*\".* is|==> View|Device")


def facts(reading: Reading) -> Iterator[Fact]:
    asked: Counter[str] = Counter()
    for answer in reading.timeline.all(Answer):
        verb = " ".join(answer.arguments[:2])
        asked[words := _words(reading, answer)] += 1
        of = f"nomad {words}" + (f", #{asked[words]}" if asked[words] > 1 else "")
        if answer.via == "api":
            refusal = f"{answer.status}", reading.plain(answer.text)
            yield Fact(f"The API's refusal of a {verb}", of, refusal)
            continue
        yield Fact(f"The exit code of `nomad {verb}`", of, (str(answer.status),), steady=reading.calm)
        lines = list(_lines(reading, answer.text))
        progress = {line for line in lines if _PROGRESS.match(line)}
        rest = tuple(sorted(set(lines) - progress))
        yield Fact(f"What `nomad {verb}` prints", of, rest, steady=reading.calm)
        yield Fact(f"The progress that `nomad {verb}` prints", of, tuple(sorted(progress)), steady=False)
    yield Fact("How agents crash", "the cluster", tuple(sorted(reading.crashes)))


def _words(reading: Reading, answer: Answer) -> str:
    return reading.plain(" ".join(re.sub(r"^/.*/", "", word) for word in answer.arguments))


def _lines(reading: Reading, text: str) -> Iterator[str]:
    for paragraph in re.split(r"\n\s*\n", text):
        if not _MACHINE.match(paragraph):
            lines = (reading.plain(line) for line in paragraph.splitlines())
            yield from (line for line in lines if line and not line.startswith("Uptime"))
