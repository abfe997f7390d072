"""The end of a history says in its fields what the judge needs to know."""

from contextlib import closing

import pytest

from drainproof import BadInput, WaitTimeout, promise
from drainproof.backends.settings import Settings
from drainproof.history import actions
from drainproof.history.file import History
from drainproof.history.timeline import Timeline
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs


def test_an_end_names_the_drain_that_was_awaited_and_a_slip_of_the_scenario(nomad, tmp_path):
    def ended_by(error):
        end = trial.finish(error).end
        return end.how, end.awaited_drain, end.nothing_left, end.own_fault

    with closing(Trial("ending", Settings(), nomad, Needs(clients=1), tmp_path)) as trial:
        cluster = trial.start()
        job = cluster.run("batch")
        job.wait_running()
        with pytest.raises(BadInput, match="cannot scale"):
            job.scale(2.5)  # which no history could hold
        drain = cluster.nodes[0].drain(ignore_system=True)
        with pytest.raises(WaitTimeout) as bare:
            drain.wait_complete(0.1)
        with pytest.raises(AssertionError) as promised, promise("drains"):
            drain.wait_complete(0.1)

        assert ended_by(bare.value) == ended_by(promised.value) == ("timeout", "client-1", False, False)
        assert ended_by(WaitTimeout("something else")) == ("timeout", "", False, False)
        assert ended_by(KeyError("x")) == ("inconclusive", "", False, True)

    saved = Timeline(History.load(tmp_path / "history.jsonl"))
    assert saved.asked(actions.Drain) == [actions.Drain("client-1", 3600, ignore_system=True)]
