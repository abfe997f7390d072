"""The lines that tasks write about themselves: `SECONDS.FRACTION ALLOCATION_ID TASK WHAT [DETAIL]`."""

import re

from drainproof.history.records import TaskNote

PATH_IN_ALLOCATION = "alloc/journal"

# A `date` without %N gives whole seconds. Such lines are left out: Nomad's own times are better.
_LINE = re.compile(r"^(\d+\.\d+) (\S+) (\S+) (\S+) ?(.*)\n", re.MULTILINE)


def notes(text: str) -> list[TaskNote]:
    return [
        TaskNote(at=float(at), allocation_id=allocation_id, task=task, what=what, detail=detail)
        for at, allocation_id, task, what, detail in _LINE.findall(text)
    ]
