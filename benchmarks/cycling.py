"""Measures how `check` grows when CSI plugins come and go on the same nodes, with the same volume.

python benchmarks/cycling.py
"""

import re
import tempfile
from pathlib import Path

from scaling import TIME, measure

from drainproof.history.file import NAME, History
from drainproof.history.records import Allocation

SAMPLE = Path(__file__).parent.parent / "tests" / "samples" / "csi" / "one-drain.jsonl"


def cycled(history, times):
    """A recorded drain again and again. Only its allocations are new each time."""
    header, *body, end = SAMPLE.read_text().splitlines(keepends=True)
    span = history.end.at - history.header.at + 1
    ids = re.compile("|".join({record.id for record in history.records if isinstance(record, Allocation)}))

    def copy(text, n):
        text = TIME.sub(lambda m: f"{m[1]}:{float(m[2]) + n * span}", text)
        return ids.sub(lambda m: f"{m[0][:-6]}{n:06x}", text)

    return [header, *(copy("".join(body), n) for n in range(times)), copy(end, times - 1)]


if __name__ == "__main__":
    sample = History.load(SAMPLE)
    for records in 10_000, 30_000, 100_000:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, NAME).write_text("".join(cycled(sample, -(-records // len(sample.records)))))
            print(f"{records:>7} records  {measure('check', scratch, judged=True)}")
