"""Shows that scenarios can fail, by making Nomad seem to mishandle what they ask for.

    PYTHONPATH=benchmarks SABOTAGE=ignored drainproof run -p sabotage

| SABOTAGE | Nomad seems to |
|---|---|
| ignored | ignore each flag, job setting and token, a node's purge and a forced GC |
| always | have each flag on |
| stalled | schedule nothing once a drain has begun |

Under the first two, Nomad does just what it is then told. So the rules hold, and only the scenarios'
own assertions can notice.
"""

import os
import re
from dataclasses import replace

from drainproof.nomad.api.calls import Api
from drainproof.nomad.command_line import cli
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.context import Context
from drainproof.scenario.node import Node


def doctor(owner, name, change):
    """`change` takes the arguments of a call, and returns those that the call gets instead."""
    usual = getattr(owner, name)
    setattr(owner, name, lambda *given, **named: usual(*change(*given), **named))


def set_every_flag(on):
    def request(*arguments):
        *target, asked = arguments
        return *target, replace(asked, force=on, ignore_system=on, deadline=3600, meta={})

    def job(api, spec):
        for group in spec.data["TaskGroups"]:
            if group.get("EphemeralDisk"):
                group["EphemeralDisk"]["Migrate"] = on
        return api, spec

    def command(cluster, *words):
        words = [word for word in words if not re.match("-detach|-deadline", word)]
        added = ["-detach", "-force"] if on and "-enable" in words else []
        return cluster, *words[:2], *added, *words[2:]

    doctor(Api, "drain", request)
    doctor(cli, "drain_arguments", request)
    doctor(Api, "register", job)
    doctor(Cluster, "cli", command)
    cancel, cancel_arguments = Api.cancel_drain, cli.cancel_arguments
    Api.cancel_drain = lambda api, node, keep_ineligible: cancel(api, node, keep_ineligible=on)
    cli.cancel_arguments = lambda node, keep_ineligible: cancel_arguments(node, keep_ineligible=on)


def ignored():
    def job(api, spec):
        for group in spec.data["TaskGroups"]:
            group["ShutdownDelay"] = 0
            if group.get("Migrate"):
                group["Migrate"] |= {"MinHealthyTime": 0, "HealthCheck": "task_states"}
            for task in group["Tasks"]:
                task |= {"ShutdownDelay": 0, "KillTimeout": 10**9, "KillSignal": ""}
        return api, spec

    set_every_flag(False)
    doctor(Api, "register", job)
    doctor(
        Context, "change_node", lambda context, node, via, _token, *rest: (context, node, via, None, *rest)
    )
    Api.with_token = lambda api, _token: api
    Api.purge_node = Api.collect_garbage = lambda *_: None


def stalled():
    def pause(node):
        node._context.api.pause_scheduler(True)
        return (node,)

    doctor(Node, "_next_drain", pause)


{"ignored": ignored, "always": lambda: set_every_flag(True), "stalled": stalled}[os.environ["SABOTAGE"]]()
