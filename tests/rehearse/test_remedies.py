"""Each remedy is read from its finding, applied, and rehearsed again. It must leave no finding."""

import copy
import re
import shlex

from estates import APART, SECOND, job, listed, must, task, volume

PORT = {"Networks": [{"ReservedPorts": [{"Label": "http", "Value": 80}]}]}


class Input:
    """Job files and options, as their owner would change them on reading the advice."""

    def __init__(self, *jobs, nodes=3, deadline="1h", force=False, options=()):
        self.jobs = {spec["ID"]: copy.deepcopy(spec) for spec in jobs}
        self.nodes, self.deadline, self.force, self.options = nodes, deadline, force, [*options]

    def arguments(self):
        terms = (
            "--force" if self.force else f"--deadline={self.deadline}" if self.deadline else "--no-deadline"
        )
        times = "--start-time=20s", "--stop-time=8s"
        return [*self.jobs.values(), f"--nodes={self.nodes}", "--drain=node-1", terms, *times, *self.options]

    def follow(self, name, advice):
        """Gives how many things it was told."""
        spec = self.jobs[name]
        (group,) = spec["TaskGroups"]
        migrate = group.get("Migrate")

        def room(_):
            self.nodes, spec["Constraints"] = 4, [c for c in spec.get("Constraints", ()) if c in APART]

        remedies = {
            r"set count = (\d)": lambda n: group.update(Count=int(n)),
            r"with (three) nodes": lambda _: setattr(self, "nodes", max(self.nodes, 3)),
            r"max_parallel(?: to| = 0, nothing moves. Set it to) (\d)": lambda n: migrate.update(
                MaxParallel=int(n)
            ),
            r'health_check to "(\w+)"': lambda how: migrate.update(HealthCheck=how),
            r"raise migrate's (healthy_deadline)": lambda _: migrate.update(HealthyDeadline=60 * SECOND),
            r"Set (migrate) = true": lambda _: group["EphemeralDisk"].update(Migrate=True),
            r"Set shutdown_delay on the (group)": lambda _: group.update(ShutdownDelay=SECOND),
            r"Move the data to a (CSI) volume": lambda _: group.update(volume("csi", name, PerAlloc=True)),
            r"accept it with (--allow \S+)\.": lambda option: self.options.extend(shlex.split(option)),
            r"(Add a node|Give it one|on another node too)": room,
            r"(?i)drain without (force)": lambda _: setattr(self, "force", False),
            r"(?i)(a longer deadline|a deadline that is longer|Give the drain a deadline)": self._wait_longer,
            r"Say with (--batch-time)": lambda option: self.options.append(f"{option}=90m"),
        }
        told = [
            (apply, found) for pattern, apply in remedies.items() if (found := re.search(pattern, advice))
        ]
        for apply, found in told:
            apply(found[1])
        return len(told)

    def _wait_longer(self, _):
        self.deadline = "2h"


def with_migrate(spec, **settings):
    spec["TaskGroups"][0]["Migrate"].update(settings)
    return spec


def follow_all(rehearse, given, expected):
    before = rehearse(*given.arguments())
    assert {name: set(found) for name, found in before.found.items()} == expected
    for name, found in before.found.items():
        for advice in found.values():
            assert given.follow(name, advice), advice
    return rehearse(*given.arguments())


def assert_mended(after):
    allowed = {(name, "outage") for name in re.findall(r"(\S+)\.app\n  outage \(allowed\)", after.stderr)}
    assert {(name, finding) for name, found in after.found.items() for finding in found} == allowed
    assert after.answer["verdict"] == "safe"


def test_changes_to_a_job(rehearse):
    checked = listed(checked=True, ShutdownDelay=SECOND)
    given = Input(
        job("single"),
        with_migrate(job("all-wrong", parallel=3, group=checked), HealthCheck="task_states"),
        job("at-once", 3, parallel=3),
        with_migrate(job("impatient", 2), HealthyDeadline=5 * SECOND),
        job("frozen", 2, parallel=0),
        job("sticky", 2, group={"EphemeralDisk": {"Sticky": True}}),
        job("abrupt", 2, group=listed()),
        job("database", group=volume("host")),
        job("writer", group=volume("csi")),
    )
    expected = {name: {"outage"} for name in given.jobs} | {
        "frozen": {"outage", "holds-drain"},
        "sticky": {"disk-lost"},
        "abrupt": {"no-shutdown-delay"},
        "database": {"outage", "disk-lost"},
    }

    assert_mended(follow_all(rehearse, given, expected))


def test_more_nodes(rehearse):
    here = must("${node.unique.name}", "node-1")
    given = Input(
        job("apart", 2, Constraints=APART),
        job("proxy", group=PORT),
        job("pinned", 2, Constraints=here),
        job("edge", type="system", Constraints=here),
        nodes=2,
    )
    expected = {name: {"outage"} for name in given.jobs} | {
        "apart": {"unplaceable"},
        "pinned": {"outage", "unplaceable", "holds-drain"},
    }

    assert_mended(follow_all(rehearse, given, expected))


def test_no_force(rehearse):
    given = Input(job("pair", 2), job("single"), job("db", 2, group=volume("csi", PerAlloc=True)), force=True)
    expected = {"pair": {"outage"}, "single": {"outage"}, "db": {"outage", "volume-stranded"}}

    assert_mended(follow_all(rehearse, given, expected))


def test_a_longer_deadline(rehearse):
    given = Input(
        job("careful", 4, healthy=120),
        job("stubborn", 2, group={"ShutdownDelay": 300 * SECOND}, tasks=[task()], Constraints=APART),
        job("report", type="batch"),
        deadline="100s",
    )
    expected = {"careful": {"holds-drain"}, "stubborn": {"holds-drain"}, "report": {"batch-cut-short"}}

    assert_mended(follow_all(rehearse, given, expected))
