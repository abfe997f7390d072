import pytest
from story import EPOCH, Story

from drainproof.history.records import AgentNote
from drainproof.nomad.builds import agent_log

RULE = "no-panic"


def logged(text):
    story = Story()
    for note in agent_log.notes("a", text, EPOCH):
        story.add(note)
    return story


@pytest.mark.parametrize(
    "line",
    [
        "panic: runtime error: invalid memory address or nil pointer dereference",
        "fatal error: concurrent map writes",
        "    1970-01-01T00:16:41.000Z [ERROR] http: http: panic serving 127.0.0.1:1: boom",
        "    1970-01-01T00:16:41.000Z [ERROR] worker.service_sched: processing eval panicked scheduler",
    ],
)
def test_broken_by_a_panic_even_one_that_the_agent_survives(line):
    assert logged(f"{line}\n").says(RULE) == [{"what": "panic", "in": "unknown"}]


def test_broken_by_an_exit():
    story = Story().add(AgentNote(at=EPOCH, agent="a", what="exit", text="exit status 2"))
    assert story.says(RULE) == [{"what": "exit"}]


def test_errors_and_warnings_are_no_panic():
    log = "    1970-01-01T00:16:41.000Z [ERROR] client: job dont-panic failed\n"
    log += "    1970-01-01T00:16:42.000Z [WARN]  hm\n"
    assert len(logged(log).records) == 5
    assert logged(log).says(RULE) == "held"


def test_not_exercised_where_the_agents_are_not_ours():
    assert Story(servers=()).says(RULE) == "not exercised"


def test_a_panic_is_known_by_its_function_and_explains_the_exit():
    trace = "panic: boom\n\ngoroutine 5 [running]:\nsync.(*Mutex).Lock(0x0)\n"
    story = logged(trace + "github.com/hashicorp/nomad/helper/broker.(*Notifier).Run(0x1a)\n")
    story.add(AgentNote(at=EPOCH + 1, agent="a", what="exit", text="exit status 2"))
    assert story.says(RULE) == [{"what": "panic", "in": "broker.Notifier.Run"}]
