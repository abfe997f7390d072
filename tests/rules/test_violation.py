"""A user's rule that builds a Violation wrongly is told so at once."""

import pytest

from drainproof import Violation
from drainproof.history.records import Stall

EVENT = Stall(at=0, seconds=1)


@pytest.mark.parametrize("evidence", [EVENT, {EVENT}, "text", [EVENT, "text"]])
def test_evidence_must_be_a_list_of_events(evidence):
    with pytest.raises(TypeError, match="evidence is a list of events"):
        Violation("wrong", evidence)


def test_evidence_may_include_an_event_that_never_came():
    assert Violation("wrong", [EVENT, None]).evidence == [EVENT, None]
