import pytest
from story import Story

RULE = "deadline-honoured"
EARLY = [{"fault": "early", "after_forced_drain": False}]


def draining(kind="batch", header=None, **terms):
    return Story(**header or {}).job("work", kind).running("w", "work", "a").drain(0, "a", **terms)


def late(force=False, beside=False):
    return [{"fault": "late", "force": force, "beside_another_drain": beside}]


def ended_at(story, moment):
    return story.evict(moment, "w").complete(moment + 0.02, "a", by_deadline=True)


@pytest.mark.parametrize("kind", ["batch", "service"])
def test_holds_when_all_is_stopped_just_after_the_deadline(kind):
    assert ended_at(draining(kind, deadline=10), 11).says(RULE) == "held"


def test_holds_when_batch_work_ends_by_itself():
    assert draining(deadline=10).end(3, "w").complete(3.1, "a").says(RULE) == "held"


@pytest.mark.parametrize("kind", ["batch", "sysbatch"])
@pytest.mark.parametrize("deadline", [10, None])
def test_broken_when_work_is_cut_short(kind, deadline):
    story = draining(kind, deadline=deadline).evict(9.9, "w").end(9.95, "w").complete(9.96, "a")
    assert story.says(RULE) == [{"fault": "early", "job_type": kind}]


def test_broken_when_the_deadline_fires_early():
    assert ended_at(draining("service", deadline=10), 9.9).says(RULE) == EARLY
    assert ended_at(draining("service", {"clock_skew": 1}, deadline=10), 9.1).says(RULE) == "not exercised"


def test_a_replaced_deadline_must_not_fire():
    story = draining("service", deadline=10).drain(1, "a", deadline=50)
    assert ended_at(story, 11).says(RULE) == EARLY


@pytest.mark.parametrize(("moment", "verdict"), [(13.9, "held"), (14.1, late())])
def test_soon_is_four_seconds(moment, verdict):
    assert ended_at(draining(deadline=10), moment).says(RULE) == verdict


@pytest.mark.parametrize("header", [{"time_scale": 2}, {"clock_skew": 4}])
def test_the_time_scale_and_skew_stretch_that(header):
    assert ended_at(draining(header=header, deadline=10), 17.9).says(RULE) == "held"
    assert ended_at(draining(header=header, deadline=10), 18.1).says(RULE) == late()


def test_force_is_a_deadline_of_now():
    assert ended_at(draining(force=True), 2).says(RULE) == "held"
    assert draining(force=True).says(RULE) == late(force=True)


def test_another_drain_at_the_time_is_a_trait():
    assert draining(force=True).drain(-5, "b", deadline=3600).says(RULE) == late(force=True, beside=True)
    assert draining(force=True).drain(-5, "b").cancel(-1, "b").drain(5, "c").says(RULE) == late(force=True)


@pytest.mark.parametrize(("other", "verdict"), [(14.9, "held"), (15.1, late(beside=True)), (8.9, late())])
def test_a_deadline_may_be_merged_with_one_within_five_seconds_after_it(other, verdict):
    story = draining(deadline=10).drain(0, "b", deadline=other).complete(other + 1, "b", by_deadline=True)
    assert ended_at(story, 16).says(RULE) == verdict


def test_force_is_merged_with_no_deadline():
    story = draining(force=True).drain(-5, "b", deadline=4.5).complete(5.5, "b", by_deadline=True)
    assert ended_at(story, 5.5).says(RULE) == late(force=True, beside=True)


def test_a_history_that_ends_too_soon_proves_nothing():
    assert draining("service", deadline=10).says(RULE, until=13.9) == "not exercised"
    assert draining("service", deadline=10).says(RULE, until=14.1) == late()


@pytest.mark.parametrize(
    "change", [lambda s: s.cancel(9, "a"), lambda s: s.drain(9, "a")], ids=["cancel", "lift"]
)
def test_a_deadline_that_is_gone_is_not_late(change):
    assert change(draining("service", deadline=10)).says(RULE) == "not exercised"


def test_broken_when_the_drain_completes_but_work_goes_on():
    story = draining("service", deadline=10).complete(11, "a", by_deadline=True)
    assert story.says(RULE, until=15.1) == [{"fault": "not-stopped", "job_type": "service"}]
    assert story.says(RULE, until=14.9) == "not exercised"


def test_ignore_system_spares_system_jobs_at_the_deadline():
    spared = draining("system", deadline=10, ignore_system=True).complete(11, "a", by_deadline=True)
    assert spared.says(RULE) == "not exercised"
    forgotten = draining("system", deadline=10).complete(11, "a", by_deadline=True)
    assert forgotten.says(RULE) == [{"fault": "not-stopped", "job_type": "system"}]


@pytest.mark.parametrize(("changed_at", "spared"), [(10.1, True), (8, False)])
def test_a_deadline_that_has_fired_keeps_the_terms_that_it_had(changed_at, spared):
    story = draining("system", deadline=10, ignore_system=True).drain(changed_at, "a", deadline=10)
    verdict = story.complete(11, "a", by_deadline=True).says(RULE)
    assert verdict == ("not exercised" if spared else [{"fault": "not-stopped", "job_type": "system"}])


def test_a_paused_scheduler_excuses_the_stop_but_not_the_completion():
    def paused():
        return draining("service", deadline=10).fault(5, "pause-scheduler").fault(30, "resume-scheduler")

    assert paused().mark(11, "w").complete(11.1, "a", by_deadline=True).stop(33, "w").says(RULE) == "held"
    assert ended_at(paused(), 31).says(RULE) == late()


@pytest.mark.parametrize(("moment", "verdict"), [(32.9, "held"), (33.1, late())])
def test_a_new_leader_has_time_to_recover_and_no_more(moment, verdict):
    story = draining(header={"servers": ("s1", "s2", "s3")}, deadline=10).fault(9, "kill", "s1")
    assert ended_at(story, moment).says(RULE) == verdict


def test_a_fault_never_excuses_being_early():
    story = draining("service", deadline=10).fault(1, "kill", "server-1").fault(2, "start", "server-1")
    assert ended_at(story, 9).says(RULE) == EARLY


@pytest.mark.parametrize(("moment", "stale"), [(1, True), (2.9, False)])
def test_a_forced_drain_must_not_end_the_next_one(moment, stale):
    story = draining("service", force=True).cancel(0.3, "a").drain(0.4, "a", deadline=3600)
    assert ended_at(story, moment).says(RULE) == [{"fault": "early", "after_forced_drain": stale}]


def test_a_mark_from_before_the_drain_is_not_its_doing():
    assert draining(deadline=10).mark(-5, "w").end(1, "w").complete(1.1, "a").says(RULE) == "held"


def test_a_drain_that_is_cancelled_or_changed_just_after_its_deadline_need_stop_nothing():
    assert draining("service", deadline=10).cancel(10.5, "a").says(RULE) == "not exercised"
    changed = draining("service", deadline=10).drain(10.5, "a").end(50, "w").complete(51, "a")
    assert changed.says(RULE) == "not exercised"


def test_a_stop_long_after_the_deadline_is_too_late():
    story = draining("service", deadline=10).complete(11, "a", by_deadline=True).stop(50, "w")
    assert story.says(RULE) == [{"fault": "not-stopped", "job_type": "service"}]


def test_ignore_system_spares_no_service():
    story = draining("service", deadline=10, ignore_system=True).complete(11, "a", by_deadline=True)
    assert story.says(RULE) == [{"fault": "not-stopped", "job_type": "service"}]


@pytest.mark.parametrize(("others", "due"), [("b", 6), ("bc", 8)])
def test_other_forced_drains_may_be_ahead_in_the_drainers_queue(others, due):
    def story():
        story = draining(force=True)
        for node in others:
            story.drain(-0.1, node, force=True).complete(2, node, by_deadline=True)
        return story

    assert [ended_at(story(), due + offset).says(RULE) for offset in (-0.1, 0.1)] == [
        "held",
        late(force=True),
    ]


@pytest.mark.parametrize(
    "other",
    [
        lambda story: story.drain(-5, "b", deadline=3600).cancel(-1, "b"),
        lambda story: story.drain(5, "b", deadline=3600),
        lambda story: story.drain(-5, "b"),
        lambda story: story.drain(-5, "b", force=True).complete(-3, "b", by_deadline=True),
    ],
    ids=["long-and-over", "long-and-later", "without-a-deadline", "forced-and-over"],
)
def test_a_drain_that_cannot_be_in_the_way_is_neither_an_excuse_nor_a_trait(other):
    assert ended_at(other(draining(force=True)), 4.5).says(RULE) == late(force=True)


def test_its_own_next_deadline_is_not_another_drain():
    assert draining("service", force=True).drain(50, "a", deadline=3600).says(RULE) == late(force=True)
