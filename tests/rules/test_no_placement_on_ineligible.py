import pytest
from story import EPOCH, Story

RULE = "no-placement-on-ineligible"


def cordoned(**header):
    return Story(**header).job("web").change(0, "a", eligible=False)


def test_holds_when_work_goes_elsewhere():
    assert cordoned().place(1, "w", "web", "b").says(RULE) == "held"


def test_broken_on_an_ineligible_node():
    assert cordoned().place(1, "w", "web", "a").says(RULE) == [{"node": "ineligible", "job_type": "service"}]


def test_broken_on_a_draining_node_even_if_it_claims_to_be_eligible():
    story = (
        Story().job("sys", "system").drain(0, "a").change(0.5, "a", eligible=True).place(1, "s", "sys", "a")
    )
    assert story.says(RULE) == [{"node": "draining", "job_type": "system"}]


@pytest.mark.parametrize(("at", "scale", "excused"), [(0.09, 1, True), (0.11, 1, False), (0.29, 3, True)])
def test_a_plan_may_be_in_flight(at, scale, excused):
    assert (cordoned(time_scale=scale).place(at, "w", "web", "a").says(RULE) == "held") == excused


@pytest.mark.parametrize(("stamped", "excused"), [(0.05, True), (0.2, False)])
def test_a_plan_that_is_slow_to_commit_goes_by_its_stamp(stamped, excused):
    story = cordoned().place(0.3, "w", "web", "a", modified_at=EPOCH + stamped)
    assert (story.says(RULE) == "held") == excused


def test_a_later_event_of_the_closed_node_does_not_renew_that_excuse():
    story = cordoned().drain(5, "a").place(5.01, "w", "web", "a")
    assert story.says(RULE) == [{"node": "draining", "job_type": "service"}]


def test_an_update_of_what_already_runs_there_is_no_placement():
    story = cordoned().running("w", "web", "a").change(1, "w", healthy=False)
    assert story.says(RULE) == "not exercised"


def test_a_reopened_node_may_be_used():
    assert cordoned().change(1, "a", eligible=True).place(2, "w", "web", "a").says(RULE) == "not exercised"
