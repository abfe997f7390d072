"""Rewrites the tables of docs/reference/track-record.md from the bundled bugs."""

from pathlib import Path

from drainproof.judging import known_issues

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "track-record.md"
COLUMNS = ["Bug", "What goes wrong", "Fixed in", "Red", "Green", "Scenario"]


def cells(issue):
    name = f"[{issue.id}]({issue.link})" if issue.link else issue.id
    scenario = f"`{issue.shown_by}`"
    return [name, issue.summary, ", ".join(issue.fixed), issue.red or "rarely", issue.green or "", scenario]


def table(title, issues, width=6):
    rows = [COLUMNS, ["---"] * width, *map(cells, issues)]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(row[:width])} |\n" for row in rows)


def text():
    issues = sorted(known_issues.bundled(), key=lambda issue: issue.id)
    tables = [
        table("Proven both ways", [i for i in issues if i.green]),
        table("Still open", [i for i in issues if i.shown_by and not i.green]),
        table(
            "Recorded, with no scenario that is sure to show them", [i for i in issues if not i.shown_by], 3
        ),
    ]
    return PAGE.read_text().partition("## Proven both ways")[0] + "\n".join(tables)


if __name__ == "__main__":
    PAGE.write_text(text())
