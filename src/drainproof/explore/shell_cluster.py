"""The cluster and the job files of a history, as lines for bash."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from drainproof.backends import agent_config
from drainproof.backends.agent_config import Location
from drainproof.backends.credentials import NOMAD_NAMES
from drainproof.backends.profile import Config
from drainproof.explore.ingredients import Ingredients
from drainproof.history.timeline import Timeline

_FIRST_PORT = 7646  # neither Nomad's usual ones nor drainproof's, so that no other cluster gets our commands
_PORTS = 10
_TASK_PORTS = range(8000, 9000)

_CREDENTIALS = f"""
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=nomad -keyout key.pem -out ca.pem 2>openssl.log \\
  -addext subjectAltName={",".join(f"DNS:{name}" for name in NOMAD_NAMES)},IP:127.0.0.1 || exit
cat ca.pem key.pem >own.pem; echo "server {{ encrypt = \\"$(openssl rand -base64 32)\\" }}" >gossip.hcl
export NOMAD_CACERT=$PWD/ca.pem NOMAD_CLIENT_CERT=$PWD/own.pem NOMAD_CLIENT_KEY=$PWD/own.pem
"""

_HELPERS = r"""
start() {
  nomad agent -config={gossip,${1%-*},$1,common}.hcl -data-dir="$PWD/$1" >>$1.log 2>&1 & pid[$1]=$!
}
await() { # until the jq test $2 holds for the answer to $1
  for _ in {1..200}; do
    [ "$(nomad operator api "$1" </dev/null 2>&1 | jq "$2" 2>&1)" = true ] && return; sleep 0.05
  done
  echo "never saw $2 at $1"; return 1
}
allocs() { await '/v1/allocations?namespace=*' "map(select(.JobID == \"$1\" and ($3))) | length >= $2"; }
alloc() { # the id of the allocation of that name which $2 others came before
  nomad operator api '/v1/allocations?namespace=*' </dev/null |
    jq -r --arg name "$1" --arg node "$3" \
      "map(select(.Name == \$name and (\$node == \"\" or .NodeID == \$node))) | sort_by(.CreateIndex)[$2].ID"
}
"""


def variable_of(node_name: str) -> str:
    return "$" + node_name.replace("-", "_")


def address_of(agent: str, ingredients: Ingredients) -> str:
    return f"https://127.0.0.1:{_locate(agent, ingredients).http}"


def _locate(agent: str, ingredients: Ingredients) -> Location:
    port = _FIRST_PORT + _PORTS * list(ingredients.agents).index(agent)
    return Location(
        name=agent,
        data_dir="",
        http=port,
        rpc=port + 1,
        serf=port + 2,
        task_ports=_TASK_PORTS,
        interface="lo",
    )


def set_up(timeline: Timeline, ingredients: Ingredients, late: set[str]) -> Iterator[str]:
    """Starts every agent but the `late` ones. They keep to themselves, and other users out."""
    profile, servers = ingredients.profile, timeline.header.servers
    locations = {name: _locate(name, ingredients) for name in ingredients.agents}
    peers = [locations[name] for name in servers]
    yield 'cd "$(mktemp -d)" || exit'
    yield "unset ${!NOMAD_@} ${!CONSUL_@} ${!VAULT_@}; declare -A pid"
    yield f"export NOMAD_ADDR={address_of(servers[0], ingredients)} CHECKPOINT_DISABLE=1 JOURNAL=$PWD/journal"
    yield "export DOCKER_HOST=unix:///nonexistent/docker.sock"
    yield _CREDENTIALS.strip()
    yield _HELPERS.strip()
    anyone = replace(peers[0], name="")
    common = agent_config.common(anyone, profile) | agent_config.tls(anyone, "ca.pem", "own.pem")
    yield from _file("common.hcl", _hcl({k: v for k, v in common.items() if k not in _OWN}))
    yield from _file(
        "server.hcl", _hcl(agent_config.server(anyone if peers[1:] else peers[0], peers, profile))
    )
    yield from _file("client.hcl", _hcl(agent_config.client(anyone, peers, profile)))
    for name, location in locations.items():
        own = {"name": name, "ports": agent_config.common(location, profile)["ports"]}
        yield from _file(f"{name}.hcl", _hcl(own | ingredients.agents[name]))
    for node_id, (node, *_) in timeline.nodes.items():
        folder, variable = f"{node.name}/client", variable_of(node.name)
        yield f"{variable[1:]}={node_id}; mkdir -p {folder}; printf {variable} >{folder}/client-id"
    yield "; ".join(f"start {name}" for name in servers)
    yield "await /v1/status/leader 'length > 0' && sleep 1 && kill -0 ${pid[@]} || exit"
    if profile.acl:
        yield "export NOMAD_TOKEN=$(nomad acl bootstrap -json | jq -r .SecretID)"
    clients = [name for name in locations if name not in {*servers, *late}]
    yield "; ".join(f"start {name}" for name in clients)
    yield f"await /v1/nodes 'map(select(.Status == \"ready\")) | length == {len(clients)}'"


_OWN = ("name", "ports", "data_dir")


def _hcl(config: Config) -> str:
    """Short blocks go on one line."""
    text = agent_config.render(config)
    for key, value in config.items():
        if isinstance(value, dict) and not any(isinstance(item, dict) for item in value.values()):
            pairs = ", ".join(agent_config.render(value).splitlines())
            text = text.replace(agent_config.render({key: value}), f'"{key}" {{ {pairs} }}\n')
    return text


def job_file(name: str, job: dict[str, Any]) -> Iterator[str]:
    """For `nomad job run -json`. Its tasks note what happens to them in $JOURNAL."""
    lean = _lean(job)
    groups = ",\n".join(f"  {json.dumps(group)}" for group in lean.pop("TaskGroups"))
    text = f'{{"Job": {json.dumps(lean)[:-1]}, "TaskGroups": [\n{groups}\n]}}}}\n'
    return _file(name, text.replace("DRAINPROOF_", "").replace(', "Tasks": ', ',\n   "Tasks": '))


def _lean(value: Any) -> Any:
    """Without what was left unset, and without the path of the first run's journal."""
    if isinstance(value, dict):
        unset: tuple[object, ...] = (None, "", [])
        return {k: _lean(v) for k, v in value.items() if v not in unset and k != "DRAINPROOF_JOURNAL"}
    return list(map(_lean, value)) if isinstance(value, list) else value


def _file(name: str, text: str) -> Iterator[str]:
    yield f"cat >{shlex.quote(name)} <<'EOF'\n{text}EOF"


def tear_down(timeline: Timeline) -> Iterator[str]:
    """Tasks outlive a killed agent, so they go first. It names its nodes, lest it reach another cluster's."""
    nodes = " ".join(variable_of(states[0].name) for states in timeline.nodes.values())
    yield f"for node in {nodes}; do nomad node drain -enable -force -yes -detach $node; done >/dev/null"
    yield "await '/v1/allocations?namespace=*' 'all(.ClientStatus != \"running\")'"
    yield 'kill -9 ${pid[@]}; wait 2>/dev/null; echo "the logs are in $PWD"'
