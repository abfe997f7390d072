"""What each task group can bear. Available means serving, as `model/serving.py` defines it.

A group with no budget may have no outage: one of its allocations must serve all the time.

    budgets = Budgets.load(path)  # or Budgets(), for those in the jobs' own meta alone
    budgets.check(groups)
    budget = budgets.of(job, group, count, meta)
    why = budget.breach(fewest_serving, outage)
"""

from drainproof.budgets.budget import Budget
from drainproof.budgets.matching import Budgets

__all__ = ["Budget", "Budgets"]
