"""Durations, waits and claims, without a cluster."""

import contextvars
import time

import pytest

from drainproof import (
    BadInput,
    Inconclusive,
    NomadError,
    WaitTimeout,
    consistently,
    eventually,
    premise,
    promise,
)
from drainproof.errors import BrokenPromise
from drainproof.scenario.waits import PACE, Pace
from drainproof.support import durations


@pytest.mark.parametrize(
    ("duration", "seconds"), [(2, 2), ("2.5", 2.5), ("1m30s", 90), (" 1H 5M", 3900), ("250ms", 0.25), (0, 0)]
)
def test_durations(duration, seconds):
    assert durations.seconds(duration) == seconds
    assert durations.seconds(durations.for_nomad(duration)) == seconds


@pytest.mark.parametrize("duration", [-1, "-1s", "", "soon", "1d", "1,5s", float("inf"), "nan", None, True])
def test_what_is_not_a_duration(duration):
    with pytest.raises(BadInput, match="is not a duration"):
        durations.seconds(duration)


def test_eventually_returns_the_first_true_result():
    assert eventually(iter([None, [], "found", "later"]).__next__) == "found"


def test_a_time_out_says_what_was_wanted_and_last_seen():
    queue = []
    with pytest.raises(WaitTimeout, match=r"waited 0.1 s for .*lambda: queue.*, but last saw \[\]"):
        eventually(lambda: queue, timeout="100ms")


def test_a_time_out_knows_when_its_wait_began():
    before, looks = time.time(), []
    with pytest.raises(WaitTimeout) as caught:
        eventually(lambda: looks.append(time.time()), timeout="100ms")
    assert before <= caught.value.since <= looks[0]


def test_a_failed_assertion_means_not_yet():
    def queue_to_empty():
        raise AssertionError("3 are left")

    with pytest.raises(WaitTimeout, match="for queue to empty, but last saw 3 are left"):
        eventually(queue_to_empty, timeout=0)


def test_any_other_error_ends_the_wait():
    with pytest.raises(ZeroDivisionError):
        eventually(lambda: 1 / 0, timeout="1h")


def paced(pace, wait):
    context = contextvars.copy_context()
    context.run(PACE.set, pace)
    return context.run(wait)


def test_the_time_scale_stretches_a_time_out():
    with pytest.raises(WaitTimeout, match=r"waited 0\.15 s"):
        paced(Pace(time_scale=3), lambda: eventually(bool, timeout=0.05))


def test_a_wait_stops_when_waiting_is_pointless():
    def pause(_):
        raise Inconclusive("a gap")

    with pytest.raises(Inconclusive):
        paced(Pace(pause=pause), lambda: eventually(bool, timeout="1h"))


def test_consistently_looks_for_the_whole_duration_and_at_its_end():
    began, looks = time.monotonic(), []

    consistently(lambda: looks.append(time.monotonic()) or True, duration=0.25)

    assert looks[-1] - began >= 0.25


def test_consistently_fails_at_the_first_lapse():
    with pytest.raises(AssertionError, match="wanted calm for 3600 s, but saw 0 after"):
        consistently(iter([1, 0, 1]).__next__, duration="1h", what="calm")


@pytest.mark.parametrize("error", [AssertionError("no"), WaitTimeout("no"), pytest.fail.Exception("no")])
def test_a_failed_check_takes_the_meaning_of_its_block(error):
    with (
        pytest.raises(Inconclusive, match="the premise did not hold: it is set up\nno"),
        premise("it is set up"),
    ):
        raise error
    with pytest.raises(BrokenPromise, match="no") as raised, promise("outer"), promise("inner"):
        raise error
    assert raised.value.name == "inner"


def test_a_refusal_breaks_a_promise():
    with pytest.raises(BrokenPromise), promise("it-answers"):
        raise NomadError("refused", 500)


@pytest.mark.parametrize(
    "error", [NomadError("no answer", unreachable=True), Inconclusive("gap"), KeyError(), KeyboardInterrupt()]
)
def test_what_is_not_nomads_fault_passes_through(error):
    with pytest.raises(type(error)) as raised, promise("name"), premise("words"):
        raise error
    assert raised.value is error
