"""All of a migrating disk arrives: every kind of file, from every task, down to its last write."""

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="disk-follows", seconds=10)

MIGRATING = {"app": {"migrate_disk": True}}
VARIETY = (
    "mkdir -p deep/er empty private && chmod 700 private && echo 1 >deep/er/file && echo 2 >.hidden"
    " && : >blank && echo 3 >'a b' && echo 4 >script && chmod 755 script && echo 5 >secret"
    " && chmod 600 secret && { chown 1:1 secret || :; } && ln -s script link"
    " && head -c 70001 /dev/urandom >odd-size && echo 6 >deep/$(printf %0150d 0)"
)
# What a task sees there, with each file's owner, permissions, link target and content.
SURVEY = (
    "note found $( (find . -printf '%p %y %m %u %l\\n' | sort; cat deep/er/file .hidden odd-size) | cksum)"
)


def fills(folder, commands=VARIETY):
    """A task that fills the folder if it is empty, and notes what it finds there."""
    return {"prepare": f'cd "{folder}" && {{ [ "$(ls -A)" ] || {{ {commands}; }}; }}; {SURVEY}'}


def surveys(cluster, allocation):
    def of_every_task():
        life = cluster.life_of(allocation)
        found = {note.task: note.detail for note in life.notes if note.what == "found"}
        return found if len(found) == len(life.tasks) else None

    return eventually(of_every_task)


TASKS = {
    "shared": fills("$NOMAD_ALLOC_DIR/data"),
    "one": fills("$NOMAD_TASK_DIR"),
    "two": fills("$NOMAD_TASK_DIR"),
}


@pytest.mark.nomad(seconds=14)
def test_every_kind_of_file_of_every_task_arrives_and_moves_on(cluster):
    first, second = cluster.nodes
    job = cluster.run("custom", on=first, groups=MIGRATING, tasks=TASKS)
    written = surveys(cluster, *job.wait_healthy(on=first))

    for source, target in (first, second), (second, first):
        target.set_eligible(True)
        source.drain().wait_complete()

        with promise("whole-disk-follows"):
            assert surveys(cluster, *job.wait_healthy(on=target)) == written


def test_what_a_task_writes_as_it_stops_arrives_too(cluster):
    source, spare = cluster.nodes
    slow_writer = {"last_words": 'sleep 2; echo saved >"$NOMAD_ALLOC_DIR/data/last"'}
    job = cluster.run("custom", on=source, groups=MIGRATING, tasks={"app": slow_writer})
    (old,) = job.wait_healthy(on=source)
    eventually(lambda: cluster.life_of(old).task.noted("prepared"))

    source.drain(force=True).wait_complete()

    with promise("last-write-follows"):
        assert cluster.read_files(*job.wait_healthy(on=spare), "alloc/data") == {"last": b"saved\n"}


def test_secrets_and_temporary_files_stay_behind(cluster):
    source, spare = cluster.nodes
    folders = "$NOMAD_SECRETS_DIR $NOMAD_ALLOC_DIR/tmp $NOMAD_TASK_DIR/../tmp $NOMAD_TASK_DIR"
    finder = {"prepare": f"for d in {folders}; do [ ! -e $d/left ] || note found $d; : >$d/left; done"}
    job = cluster.run("custom", on=source, groups=MIGRATING, tasks={"app": finder})
    (old,) = job.wait_healthy(on=source)
    eventually(lambda: cluster.life_of(old).task.noted("prepared"))

    source.drain().wait_complete()

    (new,) = job.wait_healthy(on=spare)
    eventually(lambda: cluster.life_of(new).task.noted("prepared"))
    with promise("only-the-disk-follows"):
        found = [note.detail for note in cluster.life_of(new).notes if note.what == "found"]
        assert [folder.rpartition("/")[2] for folder in found] == ["local"]


@pytest.mark.nomad(exercises="replacement-waits")
@pytest.mark.parametrize(
    "disk", [{"sticky": True}, {"migrate_disk": True, "sticky": True}], ids=["sticky", "migrating"]
)
def test_a_disk_is_handed_over_within_one_node(cluster, disk):
    home, _ = cluster.nodes
    job = cluster.run("custom", on=home, groups={"app": disk}, tasks=TASKS)
    (old,) = job.wait_healthy(on=home)
    written = surveys(cluster, old)

    job.stop_allocation(old)

    eventually(lambda: len(job.allocations()) == 2)
    with promise("sticky-disk-stays"):
        assert surveys(cluster, *job.wait_healthy(on=home, timeout=20)) == written


@pytest.mark.parametrize("target", ["$PWD/kept", "../data/kept"], ids=["absolute", "upward"])
def test_a_link_does_not_cost_the_rest_of_the_disk(cluster, target):
    source, spare = cluster.nodes
    linked = fills("$NOMAD_ALLOC_DIR/data", f"echo 1 >kept && ln -s {target} link")
    here_only = {"prepare": f'[ "${{node.unique.id}}" = {source.id} ] && {linked["prepare"]}'}
    job = cluster.run("custom", on=source, groups=MIGRATING, tasks={"app": here_only})
    surveys(cluster, *job.wait_healthy(on=source))

    source.drain().wait_complete()

    with promise("replacement-starts-whatever-its-disk"):
        job.wait_healthy(on=spare, timeout=20)


def test_a_disk_follows_when_room_comes_late(cluster):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, groups=MIGRATING, tasks={"app": TASKS["shared"]})
    surveys(cluster, *job.wait_healthy(on=source))
    spare.set_eligible(False)
    source.drain().wait_complete()
    with premise("the old allocation has ended without a replacement"):
        job.wait_ended()

    spare.set_eligible(True)

    job.wait_healthy(on=spare)


@pytest.mark.nomad(clients=1, profile="secure", since="1.6.0", exercises="kill-timeout", seconds=14)
def test_a_disk_follows_its_job_into_another_pool_under_acls(cluster):
    (source,) = cluster.nodes
    target = cluster.add_node({"client": {"node_pool": "blue"}})
    job = cluster.run("pooled", migrate=True)
    (old,) = job.wait_healthy(on=source)
    with premise("the task has written its data"):
        eventually(lambda: cluster.read_files(old, "alloc/data"))
    source.set_eligible(False)

    job.update(pool="blue")

    with promise("starts-in-its-new-pool"):
        (new,) = job.wait_healthy(on=target, timeout=10)
    with promise("data-follows-across-pools"):
        assert old.id in cluster.read_files(new, "alloc/data")


@pytest.mark.nomad(needs=["faults"], exercises="replacement-waits", seconds=14)
def test_a_replacement_starts_empty_if_the_old_client_is_gone_before_the_copy(cluster):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, groups=MIGRATING)
    job.wait_healthy(on=source)
    spare.agent.freeze()
    source.drain().wait_complete()
    job.wait_ended(on=source)
    source.agent.kill()

    spare.agent.thaw()

    with promise("replacement-starts-whatever-its-disk"):
        job.wait_healthy(on=spare, timeout=20)
