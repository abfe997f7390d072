"""What a build made with `-race` or `-cover` tells. The texts have the form that Go 1.26 prints."""

from story import EPOCH, Story

from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge
from drainproof.nomad.builds import agent_log, coverage

WRITE = """\
  runtime.mapassign_faststr()
      internal/runtime/maps/runtime_faststr.go:263 +0x0
  main.(*drainer).add()
      example/fleet/main.go:9 +0x50
  main.main.func1()
      example/fleet/main.go:16 +0x44
"""
READ = """\
  main.(*drainer).count()
      example/fleet/main.go:10 +0x48
  main.main()
      example/fleet/main.go:17 +0x164
"""


def report(first, second):
    return (
        f"==================\nWARNING: DATA RACE\nWrite at 0x00c00007e000 by goroutine 6:\n{first}\n"
        f"Previous read at 0x00c00007e000 by main goroutine:\n{second}\n"
        "Goroutine 6 (running) created at:\n  main.main()\n      example/fleet/main.go:16 +0x159\n"
        "==================\n"
    )


def judged(**logs):
    story = Story()
    for agent, log in logs.items():
        for note in agent_log.notes(agent, log, EPOCH):
            story.add(note)
    return Judge.load()(Timeline(story.history()))


def test_a_data_race_is_a_finding_with_both_stacks():
    judgement = judged(a=report(WRITE, READ))

    (finding,) = judgement.findings
    assert (judgement.outcome, finding.name) == ("failed", "no-data-race")
    assert finding.traits == {"between": "main.drainer.add and main.drainer.count"}
    assert WRITE in finding.message
    assert READ.rstrip() in finding.message


def test_each_pair_of_places_counts_once_over_all_agents():
    elsewhere = READ.replace("main.go:10", "main.go:11")

    judgement = judged(a=report(WRITE, READ) * 2, b=report(READ, WRITE) + report(WRITE, elsewhere))

    assert [finding.message.split()[0] for finding in judgement.findings] == ["a", "b"]


def test_coverage_lists_packages_and_only_the_drain_functions_that_never_ran():
    nomad = "github.com/hashicorp/nomad"
    shares = {"nomad/drainer": 79.8, "acl": 5.0}
    percentages = "".join(f"\t{nomad}/{name}\t\tcoverage: {n}% of statements\n" for name, n in shares.items())
    functions = [
        ("nomad/drainer/drainer.go:10", "idle", 0),
        ("nomad/drainer/drainer.go:20", "busy", 100),
        ("nomad/drainer/testing.go:30", "forTests", 0),
        ("nomad/node_endpoint.go:40", "*Node.UpdateDrain", 0),
        ("acl/acl.go:50", "unrelated", 0),
    ]
    lines = "".join(f"{nomad}/{place}:\t\t{name}\t\t{share:.1f}%\n" for place, name, share in functions)

    found = coverage.summarize("2.0.5", "coverage", percentages, lines)

    assert found.packages == shares
    assert found.unreached == (
        "nomad/drainer/drainer.go:10 idle",
        "nomad/node_endpoint.go:40 *Node.UpdateDrain",
    )
