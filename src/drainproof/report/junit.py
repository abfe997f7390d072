"""junit.xml: a suite for each build, and a case for each attempt."""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from drainproof.judging.results import Result
from drainproof.report import words
from drainproof.report.matrix import Cell, Matrix

NAME = "junit.xml"

_TAGS = {"failed": "failure", "inconclusive": "error", "known": "skipped", "skipped": "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render(matrix: Matrix) -> str:
    root = Element("testsuites", name="drainproof")
    for column in matrix.columns:
        suite = SubElement(root, "testsuite", name=f"Nomad {column.label}")
        properties = SubElement(suite, "properties")
        SubElement(properties, "property", name="nomad.version", value=column.build.version)
        SubElement(properties, "property", name="nomad.sha256", value=column.build.sha256)
        for _, cell in sorted(column.cells.items()):
            suite.extend(_case(cell, result, len(matrix.columns) > 1) for result in cell.results)
    if problems := [*matrix.run.problems, *([] if matrix.run.gate else matrix.untested())]:
        suite = SubElement(root, "testsuite", name="drainproof")
        case = SubElement(suite, "testcase", classname="drainproof", name="the run is complete", time="0")
        SubElement(case, "error", type="inconclusive", message="; ".join(problems))
    if verdict := matrix.run.gate:
        suite = SubElement(root, "testsuite", name="gate")
        case = SubElement(suite, "testcase", classname="drainproof", name="the candidate may ship", time="0")
        if tag := {"blocked": "failure", "inconclusive": "error"}.get(verdict.answer):
            lines = [line for title, items in verdict.sections.items() for line in (f"{title}:", *items)]
            SubElement(case, tag, type=verdict.answer, message=verdict.headline).text = "\n".join(lines)
    return as_text(root)


def as_text(root: Element) -> str:
    """With the counts that each suite has to state."""
    for element in root, *root:
        _count(element)
    indent(root)
    return _NOT_XML.sub("\ufffd", f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n')


def _case(cell: Cell, result: Result, name_build: bool) -> Element:
    file, _, name = result.scenario.partition("::")
    name += (f"@{cell.column.label}" if name_build else "") + (
        f"#{result.attempt}" if len(cell.results) > 1 else ""
    )
    classname = file.removesuffix(".py").replace("/", ".")
    case = Element("testcase", classname=classname, name=name, time=f"{result.seconds:.2f}")
    judgement = result.judgement
    if tag := _TAGS.get(judgement.outcome):
        known = f"known issue {', '.join(judgement.known_issues)}: " if judgement.outcome == "known" else ""
        detail = SubElement(case, tag, type=judgement.outcome, message=known + words.gist(judgement))
        if judgement.outcome != "skipped":
            detail.text = f"{result.explanation or judgement.reason}\n\nRun it again: {result.command}"
    return case


def _count(element: Element) -> None:
    tags = Counter(inner.tag for inner in element.iter())
    names = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    element.attrib |= {name: str(tags[tag]) for name, tag in names.items()}
    element.set("time", f"{sum(float(case.get('time', 0)) for case in element.iter('testcase')):.2f}")
