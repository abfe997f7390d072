"""Draws a history: a lane for each node, and in it a row for each allocation and each kind of CSI call.

Each caller has a lane too, with a row for each address.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple
from xml.etree.ElementTree import SubElement

from drainproof.history import actions, records
from drainproof.history.calls import Calls, by_caller
from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.records import Allocation, CsiNote, NodeState, Record, Requests
from drainproof.history.timeline import Timeline
from drainproof.judging import figures
from drainproof.model import drainer
from drainproof.report import words
from drainproof.report.canvas import LEFT, LETTER, RIGHT, WIDTH, Canvas

_TOP = 26
_HEAD = 26
_MARK_ROW = 20
_MAX_MARK_ROWS = 5
_CROWD = 24  # with more allocations than this, rows are thin
_NAME_LETTERS = 28
_CLUSTER = "cluster"
_NOT_MARKED = (
    actions.Run | actions.Evaluate | actions.ExpectDrain
    | actions.Drain | actions.CancelDrain | actions.MakeEligible | actions.MakeIneligible
)  # fmt: skip


class Proof(NamedTuple):
    """The events that prove one violation, each with the number that it has in the text."""

    name: str
    events: Sequence[tuple[int, Record]]


class _Mark(NamedTuple):
    record: Record
    symbol: str
    label: str


def draw(timeline: Timeline, proofs: Sequence[Proof] = ()) -> str:
    return _Picture(timeline, proofs).draw()


class _Picture:
    def __init__(self, timeline: Timeline, proofs: Sequence[Proof]) -> None:
        self._timeline, self._proofs = timeline, proofs
        proving = [record for proof in proofs for _, record in proof.events]
        self._cited = {_row_of(record) for record in proving}
        self._zero = words.zero(timeline)
        # The cluster's start is left out, as nothing of interest happens in it.
        acts = [r.at for kind in (records.Action, Allocation, records.Fault) for r in timeline.all(kind)[:1]]
        start = min([*acts, *(record.at for record in proving)], default=timeline.header.at)
        self._canvas = Canvas(start - (timeline.end.at - start) / 60, timeline.end.at, self._zero)
        self._crowded = len(timeline.lives) > _CROWD
        self._row = 15 if self._crowded else 28
        self._y: float = _TOP
        self._middles: dict[object, float] = {}  # of each row, by what `_row_of` gives

    def draw(self) -> str:
        timeline = self._timeline
        lives: dict[str, list[Life]] = defaultdict(list)
        for life in timeline.lives.values():
            lives[life.placed.node_id].append(life)
        calls: dict[str, list[CsiNote]] = defaultdict(list)
        for note in timeline.all(CsiNote):
            if note.volume or note.error or note.call == "Stop" or _row_of(note) in self._cited:
                calls[note.node_id].append(note)
        marks = self._marks()
        names = {node: timeline.node_name(node) for node in (*timeline.nodes, *lives, *calls)}
        for node in sorted(names, key=lambda node: (len(names[node]), names[node])):
            self._lane(names[node], node, lives[node], calls[node], marks.pop(names[node], []))
        for agent in sorted(marks, key=lambda agent: (agent == _CLUSTER, agent)):
            self._lane(agent, "", [], [], marks[agent])
        for caller, made in by_caller(timeline.all(Requests)).items():
            self._caller(caller, made)
        self._arrows()
        self._violations()
        self._canvas.axis(_TOP, self._y)
        said = f"Timeline of {len(timeline.lives)} allocation(s) on {len(names)} node(s)"
        return self._canvas.finish(self._y + 26, said)

    def _tip(self, record: Record) -> str:
        return f"{record.at - self._zero:+.2f} s: {words.describe(record, self._timeline)}"

    def _next_row(self, key: object, height: float) -> float:
        self._middles[key] = self._y + height / 2
        self._y += height
        return self._middles[key]

    def _lane(
        self, name: str, node: str, lives: list[Life], calls: list[CsiNote], marks: list[_Mark]
    ) -> None:
        canvas, top = self._canvas, self._y
        canvas.text(_shorten(name, 32), 10, top + _HEAD / 2, "lane-name")
        if node:
            self._eligibility(self._timeline.nodes.get(node, []), self._next_row(node, _HEAD))
        self._mark_rows(marks)
        for life in sorted(lives, key=lambda life: drainer.goes_last(life.job)):
            self._allocation(life)
        self._csi_rows(calls)
        self._y = max(self._y, top + _HEAD) + 5
        canvas.add("rect", "lane", "back", x=0, y=top, width=WIDTH, height=self._y - top, rx=5)
        drains = self._timeline.drains_between(node, 0, canvas.end)
        for drain, until in zip(drains, [*(d.start.at for d in drains[1:]), None], strict=False):
            self._drain(drain, top, until)
        self._y += 4

    def _caller(self, name: str, made: Calls) -> None:
        canvas, top, height = self._canvas, self._y, self._row * 0.45
        canvas.text(_shorten(f"requests to {name}", 32), 10, top + _HEAD / 2, "lane-name")
        canvas.text(words.calls(made), LEFT, top + _HEAD / 2, "note")
        self._y += _HEAD
        for record in made.records:
            if (key := _row_of(record)) not in self._middles:
                life = self._timeline.lives.get(record.allocation_id)
                row = life.placed.name if life else record.address or "no address"
                self._name_row(key, row, record.allocation_id[:8])
            y, style = self._middles[key], "unanswered" if record.error else "running"
            canvas.bar(style, record.at, record.until, y - height / 2, height, self._tip(record))
        self._y += 5
        canvas.add("rect", "lane", "back", x=0, y=top, width=WIDTH, height=self._y - top, rx=5)
        self._y += 4

    def _eligibility(self, states: list[NodeState], y: float) -> None:
        canvas = self._canvas
        changes = [next(run) for _, run in groupby(states, _condition)]
        for state, until in zip(changes, [*(s.at for s in changes[1:]), canvas.end], strict=False):
            if (condition := _condition(state)) and canvas.x(until) - canvas.x(state.at) > 6:
                width = canvas.bar("ineligible", state.at, until, y + 7, 2, self._tip(state))
                if width > 190:
                    canvas.text(condition, canvas.x(until) - 3, y - 2, "faint end")

    def _drain(self, drain: DrainSpan, top: float, next_at: float | None) -> None:
        canvas, y = self._canvas, top + _HEAD / 2 - 2
        start, end = drain.start.at, min(drain.ended_at, canvas.end)
        width = canvas.bar("drain", start, end, top, self._y - top, self._tip(drain.start), "back")
        due = drain.spec.deadline_at
        terms = "forced" if drain.spec.force else f"deadline {due - start:.0f} s" if due else "no deadline"
        for label in f"draining, {terms}", "draining", "drain":
            if len(label) * LETTER + 18 < width:
                canvas.text(label, canvas.x(start) + 12, y, "drain-name")
                break
        if drain.end and (next_at is None or canvas.x(next_at) - canvas.x(end) > 80):
            label = "complete" if drain.completed else "cancelled"
            if canvas.x(end) + 75 < WIDTH:
                canvas.text(label, canvas.x(end) + 12, y, "drain-name")
        if due and due <= min(canvas.end, drain.ended_at + 1):
            tip = f"{due - self._zero:+.2f} s: the deadline"
            canvas.add("path", "deadline", "top", tip, d=f"M{canvas.x(due):.1f} {top:.0f}V{self._y:.0f}")

    def _name_row(self, key: object, name: str, suffix: str = "") -> float:
        y = self._next_row(key, self._row)
        style = "row-name accused" if key in self._cited else "row-name"
        label = self._canvas.text(_shorten(name, _NAME_LETTERS), 20, y, style)
        SubElement(label, "title").text = name
        if suffix:
            self._canvas.text(suffix, LEFT - 4, y, "faint end")
        return y

    def _allocation(self, life: Life) -> None:
        canvas, allocation = self._canvas, life.placed
        y, height = self._name_row(allocation.id, allocation.name, allocation.id[:8]), self._row * 0.62
        for phase, start, end in _phases(life, self._timeline):
            tip = f"{phase} from {start - self._zero:+.2f} s to {end - self._zero:+.2f} s"
            width = canvas.bar(phase.replace(" ", "-"), start, end, y - height / 2, height, tip)
            if not self._crowded and width > len(phase) * LETTER + 44:
                canvas.text(phase, canvas.x(start) + width / 2, y, f"phase {phase}")
        if life.marked:
            canvas.symbol("marked", life.marked.at, y, self._tip(life.marked))
        for task in life.tasks.values():
            if task.killed and task.exited_at:
                tip = f"{task.exited_at - self._zero:+.2f} s: task {task.name} was killed"
                canvas.symbol("killed", task.exited_at, y, tip)
        until = _last_moment(life, self._timeline)
        if life.ended and not self._crowded and canvas.x(until) < RIGHT - 70:
            killed = any(task.killed for task in life.tasks.values())
            canvas.text("killed" if killed else life.last.status, canvas.x(until) + 16, y, "faint")

    def _csi_rows(self, notes: list[CsiNote]) -> None:
        rows: dict[object, list[CsiNote]] = defaultdict(list)
        for note in notes:
            rows[_row_of(note)].append(note)
        for key, row in rows.items():
            call = row[0].call
            y = self._name_row(key, f"CSI plugin {call.lower()}" if call in ("Start", "Stop") else call)
            calls: dict[object, list[CsiNote]] = defaultdict(list)
            for note in row:
                calls[note.plugin_allocation_id, note.serial].append(note)
            for position, pair in enumerate(calls.values(), 1):
                self._csi_call(pair[0], pair[-1], y, captioned=position == len(calls))

    def _csi_call(self, first: CsiNote, last: CsiNote, y: float, *, captioned: bool) -> None:
        canvas, height = self._canvas, self._row * 0.45
        if first.call in ("Start", "Stop"):
            canvas.symbol("call", first.at, y, self._tip(first))
            return
        until, label = last.at, f"{last.at - first.at:.1f} s" if last.at - first.at >= 0.1 else ""
        if last.phase == "begin":
            plugin = self._timeline.lives.get(first.plugin_allocation_id)
            until = max(first.at, figures.ran_until(plugin, self._timeline)) if plugin else canvas.end
            label = "never returned"
        elif last.error:
            label = _shorten(f"failed: {last.error}", 48)
        bad = last.phase == "begin" or bool(last.error)
        canvas.bar("csi bad" if bad else "csi", first.at, until, y - height / 2, height, self._tip(last))
        canvas.symbol("call", first.at, y, self._tip(first))
        if label and captioned:
            canvas.caption(
                label, canvas.x(until) + 4, y, "note accused" if bad else "note", canvas.x(first.at)
            )

    def _marks(self) -> dict[str, list[_Mark]]:
        lanes: dict[str, list[_Mark]] = defaultdict(list)
        statuses: dict[str, str] = {}
        for record in self._timeline.records:
            match record:
                case records.Fault():
                    label = f"{record.name} {record.detail}".strip()
                    lanes[record.agent or _CLUSTER].append(_Mark(record, "fault", label))
                case records.AgentNote(what="panic" | "exit"):
                    lanes[record.agent].append(
                        _Mark(record, "killed", words.describe(record, self._timeline))
                    )
                case NodeState():
                    changed = statuses.get(record.id, record.status) != record.status
                    if changed and record.at >= self._canvas.start:
                        lanes[record.name].append(_Mark(record, "dot", record.status))
                    statuses[record.id] = record.status
                case records.Action() if not isinstance(record.asked, _NOT_MARKED):
                    lanes[_CLUSTER].append(_Mark(record, "dot", f"{record.name} {record.target}"))
                case records.Measurement() | records.Gap() | records.Stall():
                    lanes[_CLUSTER].append(_Mark(record, "dot", words.describe(record, self._timeline)))
        end = self._timeline.end
        if end.how in ("assertion", "timeout"):
            lanes[_CLUSTER].append(_Mark(end, "killed", f"{end.name or 'an assertion'} failed"))
        return lanes

    def _mark_rows(self, marks: list[_Mark]) -> None:
        """Each mark goes in the first row that has room for its label. If none has, it goes without."""
        canvas, taken = self._canvas, list[float]()
        for record, symbol, label in marks:
            x, label = canvas.x(record.at), _shorten(label, 56)
            length = 9 + len(label) * LETTER
            left, right = (x - 8, x + length) if x + length < WIDTH else (x - length, x + 8)
            row = next((n for n, edge in enumerate(taken) if edge < left), len(taken))
            y = self._y + 3 + (min(row, _MAX_MARK_ROWS) + 0.5) * _MARK_ROW
            if row < _MAX_MARK_ROWS:
                taken[row : row + 1] = [right]
                canvas.caption(label, x, y)
            else:
                taken[row:] = [-1]
            canvas.symbol(
                symbol, record.at, y, label if isinstance(record, records.End) else self._tip(record)
            )
            self._middles.setdefault(_row_of(record), y)
        self._y += len(taken) * _MARK_ROW

    def _arrows(self) -> None:
        canvas = self._canvas
        for old, new in figures.replacements(self._timeline):
            x1, x2 = canvas.x(min((old.stopped or old.last).at, new.placed.at)), canvas.x(new.placed.at)
            y1, y2 = self._middles[old.placed.id], self._middles[new.placed.id]
            bend = min(22 + abs(y2 - y1) / 8, 70)
            points = x1 - bend, y1 + (y2 - y1) / 3, x2 - bend, y2, x2 - 1, y2
            curve = f"M{x1:.1f} {y1:.0f}C{' '.join(f'{value:.0f}' for value in points)}"
            tip = f"{self._timeline.label(new.placed.id)} replaces {self._timeline.label(old.placed.id)}"
            canvas.add("path", "arrow thin" if self._crowded else "arrow", "main", tip, d=curve)

    def _violations(self) -> None:
        canvas, badges = self._canvas, dict[int, Record]()
        for proof in self._proofs:
            badges.update(proof.events)
            events = [record for _, record in proof.events if _row_of(record) in self._middles]
            # The start of the drain, and what came before it, are mostly there for context.
            later = (record for record in events if record.at > self._zero)
            telling = [record for record in later if not (isinstance(record, NodeState) and record.drain)]
            if events := telling if len(telling) > 1 else events:
                ys, moments = [self._middles[_row_of(e)] for e in events], [event.at for event in events]
                top, height = min(ys) - self._row / 2, max(ys) - min(ys) + self._row
                canvas.bar("violation", min(moments), max(moments), top, height, proof.name, "band")
        edges: dict[float, float] = {}
        for number, record in sorted(badges.items(), key=lambda badge: badge[1].at):
            y = self._middles.get(_row_of(record), _TOP)
            x = edges[y] = max(canvas.x(record.at), edges.get(y, 0) + 18)
            canvas.add("circle", "badge", "top", self._tip(record), cx=x, cy=y, r=8.5)
            canvas.text(str(number), x, y, "badge-number" + (" long" if number > 9 else ""))


def _row_of(record: Record) -> object:
    match record:
        case NodeState() | Allocation():
            return record.id
        case records.TaskNote() | records.Service() | records.Process() | records.Misfit():
            return record.allocation_id
        case CsiNote():
            return record.node_id, record.call
        case Requests():
            return record.caller, record.allocation_id, record.address
    return type(record), record.at, getattr(record, "agent", None)


def _condition(node: NodeState) -> str:
    if node.status not in ("ready", "initializing"):
        return node.status
    return "" if node.eligible or node.drain else "ineligible"


def _last_moment(life: Life, timeline: Timeline) -> float:
    return max(life.ended.at, life.last_alive_at or 0) if life.ended else timeline.end.at


def _phases(life: Life, timeline: Timeline) -> Iterator[tuple[str, float, float]]:
    def phase(state: Allocation) -> str:
        if state.ended:
            return ""
        if state.status == "unknown":
            return "unknown"
        return "stopping" if state.desired != "run" else "running" if state.status == "running" else "pending"

    changes = [next(run) for _, run in groupby(life.states, phase)]
    for state, until in zip(changes, [*(s.at for s in changes[1:]), timeline.end.at], strict=True):
        if name := phase(state):
            yield name, state.at, until
    if life.ended and (until := _last_moment(life, timeline)) > life.ended.at:
        yield "still ran", life.ended.at, until


def _shorten(text: str, letters: int) -> str:
    return text if len(text) <= letters else f"{text[: letters - 10]}…{text[-9:]}"
