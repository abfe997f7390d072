"""Shows that scenarios can fail, by making Nomad seem to mishandle what they ask for.

    PYTHONPATH=benchmarks SABOTAGE=ignored drainproof run -p sabotage
    PYTHONPATH=benchmarks SABOTAGE=always drainproof run -p sabotage

`ignored` drops each flag and each job setting on its way to Nomad. `always` turns each flag on. Nomad
does just what it is then told, so the rules hold, and only the scenarios' own assertions can notice.
"""

import os
from dataclasses import replace

from drainproof.nomad import cli
from drainproof.nomad.api import Api

ON = {"ignored": False, "always": True}[os.environ["SABOTAGE"]]


def doctored(request):
    return replace(request, force=ON, ignore_system=ON, deadline=3600, meta={})


def doctor_job(job):
    for group in job["TaskGroups"]:
        if group.get("EphemeralDisk"):
            group["EphemeralDisk"]["Migrate"] = ON
        if not ON:
            group["ShutdownDelay"] = 0
            if group.get("Migrate"):
                group["Migrate"] |= {"MinHealthyTime": 0, "HealthCheck": "task_states"}
            for task in group["Tasks"]:
                task |= {"ShutdownDelay": 0, "KillTimeout": 10**9, "KillSignal": ""}


def register(api, spec, usual=Api.register):
    doctor_job(spec.data)
    return usual(api, spec)


drain, drain_arguments = Api.drain, cli.drain_arguments
cancel, cancel_arguments = Api.cancel_drain, cli.cancel_arguments
Api.register = register
Api.drain = lambda api, node, request: drain(api, node, doctored(request))
Api.cancel_drain = lambda api, node, keep_ineligible: cancel(api, node, keep_ineligible=ON)
cli.drain_arguments = lambda node, request: drain_arguments(node, doctored(request))
cli.cancel_arguments = lambda node, keep_ineligible: cancel_arguments(node, keep_ineligible=ON)
