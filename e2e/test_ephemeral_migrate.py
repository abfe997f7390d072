"""With `migrate = true`, an ephemeral disk follows its allocation to the next node."""

from hashlib import sha256

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="replacement-waits")


def checksums(cluster, allocation):
    """Of the allocation's data, once it has written its own."""
    eventually(lambda: cluster.life_of(allocation).task.noted("written"), what="the task to write its data")
    files = cluster.read_files(allocation, "alloc/data")
    with premise("the task wrote nested files and a few MB"):
        assert len(files[f"{allocation.id}/nested/deeper/large"]) == 3_000_000
    return {path: sha256(content).hexdigest() for path, content in files.items()}


@pytest.mark.nomad(exercises="disk-follows")
@pytest.mark.parametrize("via", [pytest.param("cli", marks=pytest.mark.core), "api"])
def test_the_replacement_inherits_the_data(cluster, via):
    source, spare = cluster.nodes
    job = cluster.run("stateful", on=source, migrate=True)
    (old,) = job.wait_healthy(on=source)
    written = checksums(cluster, old)

    source.drain(via=via).wait_complete()

    (new,) = job.wait_healthy(on=spare)
    found = checksums(cluster, new)
    with promise("data-follows"):
        assert {path: digest for path, digest in found.items() if not path.startswith(new.id)} == written


@pytest.mark.parametrize("via", ["cli", "api"])
def test_without_migrate_the_replacement_starts_empty(cluster, via):
    source, spare = cluster.nodes
    job = cluster.run("stateful", on=source, migrate=False)
    (old,) = job.wait_healthy(on=source)
    checksums(cluster, old)

    source.drain(via=via).wait_complete()

    (new,) = job.wait_healthy(on=spare)
    with promise("data-stays-behind"):
        assert [path for path in checksums(cluster, new) if not path.startswith(new.id)] == []
