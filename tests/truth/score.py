"""Where the product's answers and the truth disagree, for one estate and over many."""

from collections import Counter

KINDS = {
    "false-safe": "SAFE from the live cluster, and truly unsafe",
    "false-safe-files": "SAFE from job files, and truly unsafe",
    "why-early": "`why` exited 0 while something ran or was mounted",
    "why-never": "`why` never exited 0 on an empty node",
    "falsely-unsafe": "UNSAFE, and truly safe",
    "inconclusive": "inconclusive, with a token that sees all",
    "inconclusive-blind": "inconclusive, with a token that cannot see a namespace",
    "outage-differs": "an outage is off by more than 2 s and 20%",
    "failed": "a command crashed, hung or refused good input",
    "not-run": "the estate could not be run",
}
OF_BUDGETS = {
    "false-plan": "a wave of a plan broke a budget",
    "false-go": "a drain that `ready` allowed broke a budget",
    "blind-go": "a go with a token that cannot see a namespace",
    "close-call": "an outage was over its budget by less than a tenth",
    "stood-still": "a drain that was planned or allowed waited for its deadline",
    "plan-refused": "`ready` did not allow a wave of the plan",
    "failed": KINDS["failed"],
    "not-run": KINDS["not-run"],
}
NEVER = (
    "false-safe", "false-safe-files", "why-early", "false-plan", "false-go", "blind-go", "failed", "not-run",
)  # fmt: skip
AT_MOST = {"falsely-unsafe": 0.05, "inconclusive": 0.1}


def disagreements(result):
    """The details of each of the KINDS that it has."""
    if result.not_run:
        return {"not-run": [result.not_run]}
    if result.maintenance:
        return _of_budgets(result.estate, result.maintenance)
    live, files, truth, polls = result.live, result.files, result.truth, result.why
    told = result.told
    found = {
        "false-safe": "safe" in (live.verdict, told and told.verdict) and truth.harms,
        "false-safe-files": files and files.verdict == "safe" and truth.harms,
        "why-early": [f"{p.node} at {p.at} s: {', '.join(p.there)}" for p in polls if p.there],
        "why-never": [poll.said for poll in polls if poll.empty and poll.status != 0],
        "falsely-unsafe": (live.verdict, truth.verdict) == ("unsafe", "safe") and [live.said],
        "inconclusive" + ("-blind" if result.estate.blind else ""): live.verdict == "inconclusive"
        and [live.said],
        "outage-differs": [
            f"{job}: {said} s rehearsed, {real} s real"
            for job, said, real in outages(result)
            if not agree(said, real)
        ],
        "failed": [each.said for each in (live, told, files) if each and each.verdict == "failed"]
        + [poll.said for poll in polls if poll.status not in (0, 1, 3)],
    }
    return {kind: details for kind, details in found.items() if details}


def _of_budgets(estate, maintenance):
    plan, waves = maintenance.plan, maintenance.waves
    found = {
        "false-plan": [f"{w.nodes}: {breach}" for w in waves if w.planned for breach in w.breaches],
        "false-go": [f"{w.nodes}: {breach}" for w in waves if w.status == 0 for breach in w.breaches],
        "blind-go": [w.said for w in waves if w.status == 0 and estate.blind],
        "close-call": [f"{w.nodes}: {call}" for w in waves for call in w.close_calls],
        "stood-still": [str(w.nodes) for w in waves if w.hurried],
        "plan-refused": [w.said for w in waves if w.planned and w.status != 0],
        "failed": [plan.said] * (plan.verdict == "failed")
        + [w.said for w in waves if w.status not in (0, 1, 3)],
    }
    return {kind: details for kind, details in found.items() if details}


def outages(result, *, told=True):
    """Each job with its rehearsed and its real outage, where there was one and both have a length."""
    if result.not_run or result.estate.blind or result.live.verdict == "failed" or result.truth.hurried:
        return []
    groups = ((told and result.told) or result.live).answer.get("groups", ())
    said = {f"{g['namespace']}/{g['job']}": g["outage_seconds"] for g in groups}
    real = {job: outage.seconds for job, outage in result.truth.outages.items() if not outage.endless}
    return [(job, said.get(job, 0), real[job]) for job in real if said.get(job, 0) != 0 or real[job]]


def agree(said, real):
    return said is not None and abs(said - real) <= max(2, 0.2 * real)


def passes(results):
    counts = Counter(kind for result in results for kind in disagreements(result))
    few_enough = all(counts[kind] <= share * len(results) for kind, share in AT_MOST.items())
    return bool(results) and few_enough and not any(counts[kind] for kind in NEVER)


def table(results):
    lines = _of_maintenances(results) if results[0].estate.maintained else _of_drains(results)
    seconds, cpu = (sum(getattr(r, n) for r in results) / len(results) for n in ("seconds", "cpu_seconds"))
    return "\n".join([*lines, f"An estate took {seconds:.0f} s and {cpu:.0f} CPU seconds on average."])


def _by_kind(results, kinds):
    for kind, meaning in kinds.items():
        seeds = [str(result.seed) for result in results if kind in disagreements(result)]
        which = f" (seeds {', '.join(seeds)})" if seeds else ""
        yield f"{len(seeds):4} {len(seeds) / len(results):6.1%}  {kind:<18}  {meaning}{which}"


def _of_maintenances(results):
    done = [result.maintenance for result in results if result.maintenance]
    plans, waves = Counter(each.plan.verdict for each in done), [w for each in done for w in each.waves]
    answers = Counter(wave.status for wave in waves)
    return [
        f"{len(results)} estates: {plans['safe']} whole plans, {plans['unsafe']} with blocked nodes, "
        f"{plans['inconclusive']} inconclusive. {sum(wave.planned for wave in waves)} waves were followed.",
        f"`ready` said go {answers[0]} times, no-go {answers[1]}, and could not tell {answers[3]}.",
        *_by_kind(results, OF_BUDGETS),
    ]


def _of_drains(results):
    truths = Counter(result.truth.verdict for result in results if result.truth)
    lines = [
        f"{len(results)} estates: {truths['safe']} truly safe, {truths['unsafe']} truly unsafe, "
        f"{truths['too close']} too close to call. "
        f"{sum(bool(r.files) for r in results)} also from job files, "
        f"{sum(r.estate.blind for r in results)} with a blind token."
    ]
    lines += _by_kind(results, KINDS)
    for told, how in (False, "by the cluster alone"), (True, "when told the times that it does not show"):
        agreed = [agree(*pair) for result in results for _, *pair in outages(result, told=told)]
        lines.append(f"{sum(agreed)} of {len(agreed)} outages agree within 2 s or 20%, {how}.")
    return lines
