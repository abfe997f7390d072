"""Has the twin's server check a job file, and add its defaults, sidecars and implied constraints."""

import copy
from collections.abc import Iterator

from drainproof.errors import BadInput, NomadError
from drainproof.nomad.api import shapes
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.decode import Json
from drainproof.rehearse import state
from drainproof.rehearse.jobfiles import JobFile, Reading

_OF_A_JOB = ("Region", "Multiregion", "Periodic", "ParameterizedJob", "Payload", "ParentID", "Meta", "Stop")
_TOKENS = ("VaultToken", "ConsulToken", "VaultNamespace", "ConsulNamespace")
_OF_A_TASK = (
    "Env",
    "Config",
    "Artifacts",
    "Meta",
    "Vault",
    "Secrets",
    "Consul",
    "Schedule",
    "DispatchPayload",
)
_NEEDS_VAULT = {"LTarget": "${attr.vault.version}", "Operand": "is_set"}


def admit_all(api: Api, reading: Reading) -> list[shapes.Job]:
    """Raises every fault of every file at once."""
    jobs = []
    for file in reading.files:
        try:
            jobs.append(_admit(api, file))
        except BadInput as error:
            reading.faults.append(str(error))
    reading.refuse_faults()
    return jobs


def _admit(api: Api, file: JobFile) -> shapes.Job:
    """The server's schedulers must be off. A periodic or parameterized job becomes one run of it."""
    job = _harmless(file.job)
    namespace, pool = job.get("Namespace") or "default", job.get("NodePool")
    try:
        api.create_namespace(namespace)
        if pool not in (None, "", "default", "all"):
            api.create_pool(pool)
        api.http.put("jobs", body={"Job": job}, namespace=namespace)
    except NomadError as error:
        if error.unreachable:
            raise
        raise BadInput(f"Nomad refuses the job in {file.path}: {error.said}") from None
    admitted = api.http.get("job", str(job["ID"]), namespace=namespace)
    api.deregister(admitted["ID"], namespace, purge=True)
    return state.noted(shapes.read(admitted, shapes.Job), file.job)


def _harmless(original: Json) -> Json:
    """Without secrets, and without what a server would itself call Vault or Consul for."""
    job = {key: value for key, value in copy.deepcopy(original).items() if key not in _OF_A_JOB + _TOKENS}
    for group in job["TaskGroups"]:
        group["Meta"] = group["Consul"] = None
        for task in group.get("Tasks") or ():
            if task.get("Vault"):
                task["Constraints"] = [*(task.get("Constraints") or ()), _NEEDS_VAULT]
            task.update(dict.fromkeys(_OF_A_TASK))
            (task.get("Resources") or {}).pop("NUMA", None)
            for template in task.get("Templates") or ():
                template["EmbeddedTmpl"] = template.get("EmbeddedTmpl") and "-"
        for number, service in enumerate(_services(group)):
            service["Cluster"] = service["Meta"] = None
            if gateway := (service.get("Connect") or {}).get("Gateway"):
                # A mesh gateway takes as much room, and is the one kind that is not written to Consul.
                gateway.update(Ingress=None, Terminating=None, Mesh={})
                service["PortLabel"] = label = f"gateway-{number}"
                for network in group.get("Networks") or ():
                    network["DynamicPorts"] = [*(network.get("DynamicPorts") or ()), {"Label": label}]
    return job


def _services(group: Json) -> Iterator[Json]:
    for owner in group, *(group.get("Tasks") or ()):
        yield from owner.get("Services") or ()
