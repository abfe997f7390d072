"""A plan for the terminal, as a step summary, and as the files of a report."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import wrap

from drainproof.history import file
from drainproof.history.names import job_name
from drainproof.planning import answer, chart
from drainproof.planning.answer import Answer, Group, Wave
from drainproof.planning.proof import Proof
from drainproof.rehearse.reports import LOG
from drainproof.report import markdown, page
from drainproof.support import files
from drainproof.support.durations import in_words

NAME = "plan.json"

_COLUMNS = "Task group", "Count", "Fewest serving", "Outage", "Worst in wave", "Budget"
_MAX_DRAWN = 60  # groups
_WIDTH = 100


def headline(plan: Answer) -> str:
    nodes = sum(len(wave.nodes) for wave in plan.waves)
    figures = (
        f"{nodes} node(s) in {len(plan.waves)} wave(s), in {in_words(plan.seconds)}, "
        f"with {plan.moves} move(s) of {plan.allocations} allocation(s)"
    )
    if plan.verdict == "inconclusive":
        return "INCONCLUSIVE: what could not be modelled may change this plan, so do not follow it yet."
    if plan.verdict == "blocked":
        rest = f" The plan takes the other {figures}." if nodes else ""
        return f"BLOCKED: {len(plan.blocked)} node(s) cannot be drained within the budgets.{rest}"
    return f"PLANNED: {figures}. Every budget is kept."


def steps(wave: Wave) -> dict[str, str]:
    """What to do, in order."""
    every = {
        "add": [f"{new.name} like {new.like}" for new in wave.add],
        "close": wave.close,
        "drain": wave.nodes,
        "reopen": wave.reopen,
        "evaluate": [job_name((each.namespace, each.job)) for each in wave.evaluate],
    }
    return {verb: ", ".join(names) for verb, names in every.items() if names}


def for_terminal(plan: Answer) -> Iterator[str]:
    for n, wave in enumerate(plan.waves, 1):
        yield from ("", _title(n, wave))
        for verb, names in steps(wave).items():
            yield from _wrapped(names, f"  {verb:<9}", " " * 11)
    rows = [_COLUMNS, *map(_cells, plan.groups)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(_COLUMNS) - 1)]
    yield from [""] * bool(plan.groups)
    for name, *figures, budget in rows if plan.groups else ():
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), budget])
    for title, items in _sections(plan).items():
        yield from ("", title)
        yield from (line for item in items for line in _wrapped(item, "  ", "    "))
    yield from ("", headline(plan))


def step_summary(plan: Answer) -> str:
    waves = [f"{_title(n, wave)}: {', '.join(wave.nodes)}" for n, wave in enumerate(plan.waves, 1)]
    sections = (markdown.section(*each) for each in ({"Waves": waves} | _sections(plan)).items())
    return "\n".join([f"## drainproof plan: {headline(plan)}", *(line for each in sections for line in each)])


def publish(plan: Answer, proof: Proof | None, folder: Path) -> Path:
    """Returns the path of the page."""
    files.write(folder / NAME, [files.as_json(plan), "\n"])
    if proof:
        proof.outcome.history.save(folder / file.NAME)
        files.write(folder / LOG, [proof.log])
    html = page.template("plan.html").generate(
        headline=headline(plan),
        status={"complete": "passed", "blocked": "failed"}.get(plan.verdict, "inconclusive"),
        plan=plan,
        chart=chart.draw(proof, answer.closest_first(proof)[:_MAX_DRAWN]) if proof and plan.waves else "",
        undrawn=max(len(plan.groups) - _MAX_DRAWN, 0),
        steps=steps,
        in_words=in_words,
        columns=_COLUMNS,
        rows=map(_cells, plan.groups),
        sections=_sections(plan),
        files=[NAME, *([file.NAME, LOG] if proof else [])],
    )
    files.write(folder / page.NAME, html)
    return folder / page.NAME


def _title(n: int, wave: Wave) -> str:
    return f"Wave {n}, {in_words(wave.seconds)}, {wave.moves} move(s)"


def _sections(plan: Answer) -> dict[str, list[str]]:
    every = {
        "Blocked": [f"{each.node}: {each.reason}" for each in plan.blocked],
        "To follow it": plan.precautions,
        "Not modelled": plan.not_modelled,
        "Assumed": plan.assumed,
    }
    return {title: items for title, items in every.items() if items}


def _cells(group: Group) -> tuple[str, ...]:
    if group.min_available:
        budget = f"{group.min_available} must serve"
    elif group.max_outage is None:
        budget = "any outage"
    else:
        budget = f"an outage of {in_words(group.max_outage)}" if group.max_outage else "no outage"
    outage = "the downtime" if group.outage_seconds is None else in_words(group.outage_seconds)
    name = f"{job_name((group.namespace, group.job))}.{group.group}"
    return name, str(group.count), str(group.fewest_serving), outage, str(group.worst_wave), budget


def _wrapped(text: str, first: str, others: str) -> list[str]:
    whole_words = {"break_on_hyphens": False, "break_long_words": False}
    return wrap(text, _WIDTH, initial_indent=first, subsequent_indent=others, **whole_words)  # type: ignore[arg-type]
