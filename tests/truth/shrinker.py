"""Makes an estate smaller for as long as something stays true of it."""

from functools import partial, reduce

from msgspec.structs import replace

from truth.estate import Node


def shrink(estate, still):
    """`still` takes a real drain, so changes are tried many at once, and by halves only if that fails."""
    refused = set()

    def attempt(estate, changes):
        smaller = reduce(lambda estate, change: change(estate), changes, estate)
        if smaller == estate:
            return estate
        if smaller.is_sound() and smaller not in refused and still(smaller):
            return smaller
        refused.add(smaller)
        if half := len(changes) // 2:
            return attempt(attempt(estate, changes[:half]), changes[half:])
        return estate

    estate, before = _drained_first(estate), None
    while estate != before:
        before = estate
        for changes in _fewer_jobs, _plainer_jobs, _plainer_terms:
            estate = attempt(estate, changes(estate))
    return estate


def _drained_first(estate):
    """The same estate with other numbers. By default, work starts on the first node and that is drained."""
    order = sorted(range(1, len(estate.nodes) + 1), key=lambda number: number not in estate.drained)

    def renumbered(numbers):
        return tuple(sorted(order.index(number) + 1 for number in numbers))

    return replace(
        estate,
        nodes=tuple(estate.nodes[number - 1] for number in order),
        drained=renumbered(estate.drained),
        jobs=tuple(replace(job, starts_on=renumbered(job.starts_on)) for job in estate.jobs),
    )


def _fewer_jobs(estate):
    def drop(unwanted, estate):
        return replace(estate, jobs=tuple(job for job in estate.jobs if job != unwanted))

    return [partial(drop, job) for job in estate.jobs]


def _plainer_jobs(estate):
    def change(index, setting, estate):
        jobs = list(estate.jobs)
        jobs[index] = replace(jobs[index], **setting)
        return replace(estate, jobs=tuple(jobs))

    kept = ("name", "kind", "purged_at")  # without these it would be another job
    return [partial(change, i, each) for i, job in enumerate(estate.jobs) for each in _defaults(job, kept)]


def _plainer_terms(estate):
    def plain_node(index, estate):
        return replace(estate, nodes=tuple(Node() if i == index else n for i, n in enumerate(estate.nodes)))

    return [
        *(partial(replace, **setting) for setting in _defaults(estate, kept=("jobs", "nodes", "maintained"))),
        *(partial(plain_node, index) for index in range(len(estate.nodes))),
        lambda estate: replace(estate, nodes=estate.nodes[:-1]),
    ]


def _defaults(struct, kept):
    return [{field.name: field.default} for field in struct.choices() if field.name not in kept]
