"""Bugs that show only when an agent starts on what an older one has stored."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import breaks, fails
from drainproof.bugs.scene import Scene
from drainproof.history import actions
from drainproof.history.records import AgentNote, JobState

_REFUSED = "UpsertJob failed", "job exists with conflicting job modify index"


# Job.Scale used to log a job's ModifyIndex as its JobModifyIndex. Since 27832, replaying the log checks that.
@Bug("upgrade-undoes-a-scale", "A server that is upgraded from a release without 27832 drops the scalings "
     "that no Raft snapshot holds yet, so jobs go back to an earlier count.",
     breaks("states-add-up", fault="job-went-back") + breaks("max-parallel")
     + breaks("work-returns", short_of="count") + fails("count-survives-the-upgrade"),
     introduced="1.10.11 1.11.5 2.0.1", racy=True)  # fmt: skip
def scale_refused_in_the_replay(scene: Scene) -> bool:
    """The job had been scaled before an upgraded server refused a change to a job that its log held."""
    timeline = scene.timeline
    jobs = {job.id for job in scene.shown(JobState)} or {life.placed.job_id for life in scene.suspects}
    until = max((record.at for record in scene.evidence), default=timeline.end.at)
    return bool(timeline.header.upgraded_from) and any(
        scale.job_id in jobs
        for note in timeline.between(AgentNote, timeline.header.at, until)
        if all(words in note.text for words in _REFUSED)
        for scale in timeline.asked(actions.Scale, end=note.at)
    )
