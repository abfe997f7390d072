"""One estate from start to end: deploy it, rehearse it, drain it."""

import os
import time
import traceback

from msgspec import Struct

from drainproof.nomad.builds import build
from truth import drain, facts, premises
from truth.estate import BEFORE_REHEARSAL, Estate
from truth.maintenance import Maintenance, maintain
from truth.polling import Poll
from truth.product import Product, Rehearsal


class Result(Struct, kw_only=True, omit_defaults=True):
    estate: Estate
    seed: int | None = None
    not_run: str = ""  # why there is no truth
    truth: facts.Truth | None = None
    live: Rehearsal | None = None
    told: Rehearsal | None = None
    files: Rehearsal | None = None
    why: list[Poll] = []
    maintenance: Maintenance | None = None
    seconds: float = 0
    cpu_seconds: float = 0


def run(estate, folder, product=None, seed=None):
    """A process runs one at a time, or the CPU seconds would be those of several."""
    result, began, cpu = Result(estate=estate, seed=seed), time.monotonic(), _cpu_seconds()
    try:
        _run(result, folder, product or Product())
    except Exception:
        result.not_run = traceback.format_exc(limit=-4)
    result.seconds, result.cpu_seconds = round(time.monotonic() - began, 1), round(_cpu_seconds() - cpu, 1)
    return result


def _run(result, folder, product):
    estate, nomad = result.estate, build.resolve(build.PINNED)
    early = [job for job in estate.jobs if job.purged_at in (None, BEFORE_REHEARSAL)]
    with premises.opened(estate, nomad, folder) as here:
        here.deploy(early)
        if estate.maintained:
            result.maintenance = maintain(here, product)
            return
        # The rehearsal cannot know of a later purge, so it is not shown that job either.
        late = [job for job in estate.jobs if job not in early]
        for at, act in drain.disturbances(here):
            if at == BEFORE_REHEARSAL:
                act()
        result.live = product.rehearse_live(here)
        if product == Product() and not estate.blind and _has_an_outage(result.live):
            result.told = product.rehearse_told(here)
        if estate.files:
            result.files = product.rehearse_files(here, nomad.path)
        if late:
            here.deploy(late)
        with product.why(here) as ask:
            seen, result.why = drain.drain(here, ask)
        result.truth = facts.establish(estate, seen)


def _has_an_outage(rehearsal):
    return any(group["outage_seconds"] for group in rehearsal.answer.get("groups", ()))


def _cpu_seconds():
    return sum(os.times()[:4])
