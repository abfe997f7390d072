"""Our own reckoning of room, over what a stub of Nomad's API says."""

import pytest

from drainproof.history.records import Fit, JobState, Misfit
from drainproof.nomad.scheduling import fits

HOSTS = {"Operand": "distinct_hosts"}
RACKS = {"Operand": "distinct_property", "LTarget": "${meta.rack}"}
PORT = {"Networks": [{"ReservedPorts": [{"Label": "web", "Value": 80}]}]}


def job(name="j", namespace="default", version=0, cpu=100, rules=(), **group):
    task = {"Name": "t", "Driver": "d", "KillTimeout": 0, "Resources": {"CPU": cpu, "MemoryMB": 1}}
    group |= {
        "Name": "g",
        "Count": 2,
        "Tasks": [task],
        "EphemeralDisk": {"SizeMB": 1},
        "Constraints": [*rules],
    }
    return {
        "ID": name, "Namespace": namespace, "Version": version, "Type": "service", "Priority": 50,
        "Datacenters": ["dc1"], "TaskGroups": [group],
    }  # fmt: skip


class Nomad:
    """Nodes `a` and `b` share a rack, and `c` has another. The last job of an id is its latest version."""

    def __init__(self, *placed, kept=None):
        self.placed, self.kept = placed, kept or {}
        self.jobs = {(spec["Namespace"], spec["ID"]): spec for spec, *_ in placed}

    def find(self, kind, name, namespace=""):
        if kind == "job":
            return self.jobs[namespace, name]
        size = {"Cpu": {"CpuShares": 1000}, "Memory": {"MemoryMB": 9}, "Disk": {"DiskMB": 9}}
        return {
            "ID": name, "Name": name, "Datacenter": "dc1",
            "Attributes": {"release": "2.0.0-dev", "load": "10.5"},
            "Meta": {"rack": "2" if name == "c" else "1"}, "Drivers": {"d": {"Healthy": True}},
            "NodeResources": size | {"NodeNetworks": [{"Addresses": [{"Alias": "default"}]}]},
            "ReservedResources": self.kept,
        }  # fmt: skip

    def get(self, _, number, namespace):
        return {"Job": self.placed[int(number)][0]}

    def all(self, *_, **__):
        for number, (spec, node, *states) in enumerate(self.placed):
            desired, status = states or ("run", "running")
            yield {
                "ID": str(number), "Name": "", "CreateIndex": number, "NodeID": node, "TaskGroup": "g",
                "Namespace": spec["Namespace"], "JobID": spec["ID"], "JobVersion": spec["Version"],
                "DesiredStatus": desired, "ClientStatus": status,
            }  # fmt: skip

    def reckon(self):
        jobs = [JobState(at=0, index=0, id=id, namespace=n, type="", version=0) for n, id in self.jobs]
        return list(fits.reckon(self, list("abc"), jobs))


def ruled(operand, attribute, value):
    return job(rules=[{"Operand": operand, "LTarget": f"${{attr.{attribute}}}", "RTarget": value}])


ROOM = {
    "plenty": (Nomad((job(), "a")), "abc"),
    "full": (Nomad((job(cpu=600), "a")), "bc"),
    "kept-by-the-node": (Nomad((job(cpu=400), "a"), kept={"Cpu": {"CpuShares": 300}}), "bc"),
    "held-while-it-stops": (Nomad((job(cpu=600), "a", "stop", "running")), "bc"),
    "freed": (Nomad((job(cpu=600), "a", "stop", "complete")), "abc"),
    "held-by-an-old-version": (Nomad((job(cpu=950), "a"), (job(version=1), "b")), "bc"),
    "distinct-hosts": (Nomad((job(rules=[HOSTS]), "a")), "bc"),
    "new-constraint": (Nomad((job(), "a"), (job(version=1, rules=[HOSTS]), "b")), "c"),
    "namesake": (Nomad((job(rules=[HOSTS]), "a"), (job(namespace="other", rules=[HOSTS]), "b")), "bc"),
    "distinct-property": (Nomad((job(rules=[RACKS]), "a")), "c"),
    "two-to-a-rack": (Nomad((job(rules=[RACKS | {"RTarget": "2"}]), "a")), "abc"),
    "static-port": (Nomad((job(**PORT), "a")), "bc"),
    "kept-ports": (Nomad((job(**PORT), "a"), kept={"Networks": {"ReservedHostPorts": "80"}}), None),
    "prerelease": (Nomad((ruled("version", "release", ">= 1.0"), "a")), ""),
    "semver": (Nomad((ruled("semver", "release", ">= 1.0"), "a")), "abc"),
    "fraction": (Nomad((ruled("<", "load", "9"), "a")), ""),
    "csi": (Nomad((job(Volumes={"v": {"Name": "v", "Type": "csi", "Source": "v"}}), "a")), None),
}


@pytest.mark.parametrize("case", ROOM)
def test_where_one_more_fits(case):
    nomad, nodes = ROOM[case]
    found = [fit for fit in nomad.reckon() if isinstance(fit, Fit) and fit.namespace == "default"]
    assert ["".join(fit.with_room) for fit in found] == ([] if nodes is None else [nodes])


@pytest.mark.parametrize(
    ("spec", "first", "lacking"),
    [
        (job(cpu=500), ["a"], []),
        (job(cpu=600), ["a"], ["cpu"]),
        (job(cpu=600), ["a", "stop", "running"], []),
        (job(rules=[HOSTS]), ["a"], ["distinct_hosts"]),
        (job(rules=[RACKS]), ["b"], ["distinct_property"]),
        (job(rules=[RACKS]), ["b", "run", "unknown"], []),
    ],
)
def test_what_does_not_fit_where_it_is(spec, first, lacking):
    found = [record for record in Nomad((spec, *first), (spec, "a")).reckon() if isinstance(record, Misfit)]
    assert [(misfit.allocation_id, misfit.lacking) for misfit in found] == [("1", what) for what in lacking]
