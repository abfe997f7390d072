"""Estates that are rehearsed and then really drained: a few from seeds, and those that once disagreed."""

import pytest

from truth import score, trial
from truth.estate import Estate, Job
from truth.generator import generate

SEEDS = (6, 30)

# In the form that `benchmarks/truth.py --shrink` prints.
REGRESSIONS = {
    "force-leaves-a-mount": Estate(
        jobs=(Job(name="web", group_delay=4, volume="shared-csi"),), force=True, tolerance=30
    ),
    "collected-after-a-purge": Estate(
        jobs=(Job(name="retired", task_delay=6, purged_at=-2),), collections=(-1,)
    ),
}

ESTATES = {f"seed-{seed}": generate(seed) for seed in SEEDS} | REGRESSIONS


@pytest.mark.parametrize("name", ESTATES)
def test_rehearse_and_why_tell_the_truth(name, tmp_path):
    result = trial.run(ESTATES[name], tmp_path)

    found = score.disagreements(result)
    found.pop("outage-differs", None)  # a matter of timing, which the benchmark measures
    assert found == {}
    assert result.live.verdict == result.truth.verdict
