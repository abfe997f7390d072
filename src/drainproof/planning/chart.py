"""The waves, drawn above how many of each group serve."""

from itertools import pairwise

from drainproof.history.names import job_name
from drainproof.planning.proof import Proof, Standing
from drainproof.report.canvas import LEFT, LETTER, RIGHT, Canvas
from drainproof.support.durations import in_words

_TOP, _WAVES, _ROW, _GAP = 24, 34, 30, 8
_NAME = 28  # letters


def draw(proof: Proof, standings: list[Standing]) -> str:
    played = proof.outcome.played
    canvas = Canvas(played[0].began, played[-1].settled, played[0].began)
    first_row = _TOP + _WAVES + 2 * _GAP
    bottom = first_row + len(standings) * (_ROW + _GAP)
    canvas.text("Waves", 10, _TOP + _WAVES / 2, "lane-name")
    for n, (step, moments) in enumerate(zip(proof.plan.steps, played, strict=False)):
        names = [proof.case.names[node.ID] for node in step.nodes]
        if n % 2 == 0:
            canvas.bar("lane", moments.began, moments.settled, _TOP, bottom - _TOP, layer="back")
        for (style, what), (start, end) in zip(
            (("drain", "draining"), ("unknown", "away"), ("pending", "getting healthy")),
            pairwise(moments),
            strict=True,
        ):
            if end - start > 0.1:
                tip = f"Wave {n + 1}, {what} for {in_words(end - start)}: {', '.join(names)}"
                canvas.bar(style, start, end, _TOP + _WAVES / 2, _WAVES / 2, tip)
        room = canvas.x(moments.settled) - canvas.x(moments.began) - 6
        labels = (
            f"{n + 1}: {', '.join(names)}",
            f"{n + 1}: {len(names)} node{'s' * (len(names) > 1)}",
            f"{n + 1}",
        )
        if label := next((label for label in labels if len(label) * LETTER < room), None):
            canvas.text(label, canvas.x(moments.began) + 3, _TOP + _WAVES / 4 - 1, "drain-name")
    for n, standing in enumerate(standings):
        _row(canvas, standing, first_row + n * (_ROW + _GAP))
    canvas.axis(_TOP, bottom)
    return canvas.finish(bottom + 24, "The waves, and how many of each task group serve")


def _row(canvas: Canvas, standing: Standing, top: float) -> None:
    (job, group), served, floor = standing.key, standing.cost.served, standing.budget.floor
    most = max(1, floor, *(level for _, level in served.changes))

    def y(level: int) -> float:
        return top + _ROW * (1 - level / most)

    name = f"{job_name(job)}.{group}"
    canvas.text(name if len(name) <= _NAME else f"{name[: _NAME - 1]}…", 10, top + _ROW / 2, "row-name")
    canvas.text(f"{served.fewest} of {most}", LEFT - 10, top + _ROW / 2, "faint end")
    steps = "".join(f"H{canvas.x(at):.1f}V{y(level):.1f}" for at, level in served.changes)
    tip = f"{name}: at least {served.fewest} serve(s), and {standing.budget}"
    canvas.add("path", "serving", tip=tip, d=f"M{LEFT} {y(0):.1f}{steps}H{RIGHT}V{y(0):.1f}Z")
    for start, end in served.gaps:
        canvas.bar("outage", start, end, top, _ROW, f"{name}: nothing serves for {in_words(end - start)}")
    if floor:
        canvas.add("path", "floor", "top", d=f"M{LEFT} {y(floor):.1f}H{RIGHT}")
