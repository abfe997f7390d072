"""The calls to Nomad's HTTP API that drains, jobs and nodes need."""

import time
from typing import Any

from drainproof.errors import NomadError
from drainproof.history.records import Allocation, Deployment, NodeState, Service
from drainproof.nomad.api import decode, placement
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.command_line.jobspec import JobSpec


class Api:
    def __init__(self, http: Transport) -> None:
        self.http = http

    def with_token(self, token: str) -> "Api":
        return Api(self.http.with_token(token))

    def impatient(self) -> "Api":
        """The same API without retries."""
        return Api(Transport(self.http.locate, patience=0))

    def leader(self) -> str:
        """The leader's RPC address."""
        return str(self.http.get("status", "leader"))

    def agent_version(self) -> str:
        info = self.http.get("agent", "self")["config"]["Version"]
        prerelease, metadata = info.get("VersionPrerelease"), info.get("VersionMetadata")
        return (
            str(info["Version"])
            + (f"-{prerelease}" if prerelease else "")
            + (f"+{metadata}" if metadata else "")
        )

    def answers(self) -> bool:
        """The cheapest question: the health of neither its server nor its client."""
        return self.http.get("agent", "health", type="none") is not None

    def set_servers(self, addresses: list[str]) -> None:
        """Tells the client that is asked where its servers are."""
        self.http.put("agent", "servers", address=addresses)

    def parse_job(self, text: str, variables: str) -> dict[str, Any]:
        """Before 1.6, Nomad ignores the variables."""
        return dict(self.http.put("jobs", "parse", body={"JobHCL": text, "Variables": variables}))

    def voters(self) -> int:
        return sum(
            server["Voter"] for server in self.http.get("operator", "raft", "configuration")["Servers"]
        )

    def has_signing_key(self) -> bool:
        try:
            return bool(self.http.get("operator", "keyring", "keys"))
        except NomadError as error:
            if error.status == 404:  # no keyring before 1.4
                return True
            raise

    def bootstrap_acl(self, secret: str) -> str:
        """Before 1.3.2, Nomad makes up another one."""
        return str(self.http.put("acl", "bootstrap", body={"BootstrapSecret": secret})["SecretID"])

    def ready_nodes(self, driver: str | None = None) -> dict[str, str]:
        """The ids of the nodes that can take work, by name."""
        return {
            stub["Name"]: stub["ID"]
            for stub in self.http.all("nodes")
            if stub["Status"] == "ready" and (not driver or stub["Drivers"].get(driver, {}).get("Healthy"))
        }

    def node(self, node_id: str) -> NodeState | None:
        """None once the node has been purged or collected."""
        data = self.http.find("node", node_id)
        return decode.node(data, time.time(), data["ModifyIndex"]) if data else None

    def datacenters(self) -> set[str]:
        return {stub["Datacenter"] for stub in self.http.all("nodes")}

    def node_events(self, node_id: str) -> list[str]:
        return [event["Message"] for event in self.http.get("node", node_id)["Events"]]

    def drain(self, node_id: str, request: DrainRequest) -> int:
        deadline = -1 if request.force else round((request.deadline or 0) * 1e9)
        spec = {"Deadline": deadline, "IgnoreSystemJobs": request.ignore_system}
        return self._change(node_id, "drain", {"DrainSpec": spec, "Meta": dict(request.meta)})

    def cancel_drain(self, node_id: str, *, keep_ineligible: bool) -> int:
        return self._change(node_id, "drain", {"DrainSpec": None, "MarkEligible": not keep_ineligible})

    def set_eligible(self, node_id: str, eligible: bool) -> int:
        return self._change(node_id, "eligibility", {"Eligibility": "eligible" if eligible else "ineligible"})

    def _change(self, node_id: str, what: str, body: dict[str, Any]) -> int:
        """The index of the change, or 0 if there was nothing to change."""
        return int((self.http.put("node", node_id, what, body=body) or {}).get("Index") or 0)

    def purge_node(self, node_id: str) -> None:
        self.http.put("node", node_id, "purge")

    def allocations(self) -> list[Allocation]:
        """As Nomad lists them, which is without their predecessors."""
        stubs = self.http.all("allocations", namespace=self.http.locate().namespace or "*")
        return [decode.allocation(stub, time.time(), stub["ModifyIndex"]) for stub in stubs]

    def read_file(self, allocation: Allocation, path: str) -> bytes:
        return self.http.read(
            "client", "fs", "cat", allocation.id, path=path, namespace=allocation.namespace
        ).data

    def list_files(self, allocation: Allocation, folder: str) -> list[str]:
        """The paths of all regular files below `folder`, relative to it."""
        paths = []
        for entry in self.http.get(
            "client", "fs", "ls", allocation.id, path=folder, namespace=allocation.namespace
        ):
            name = entry["Name"]
            if entry["IsDir"]:
                paths += [f"{name}/{path}" for path in self.list_files(allocation, f"{folder}/{name}")]
            elif entry["FileMode"].startswith("-"):  # reading a log's pipe would hang
                paths.append(name)
        return sorted(paths)

    def services(self, name: str, namespace: str) -> list[Service]:
        found = self.http.get("service", name, namespace=namespace) or []
        return [decode.service(data, time.time(), data["ModifyIndex"]) for data in found]

    def register(self, spec: JobSpec) -> int:
        """Returns the Raft index of the job's latest change."""
        answer = self.http.put("jobs", body={"Job": spec.data}, namespace=spec.namespace)
        return int(answer["JobModifyIndex"])

    def deregister(self, job_id: str, namespace: str, *, purge: bool) -> None:
        self.http.delete("job", job_id, namespace=namespace, purge=str(purge).lower())

    def evaluate(self, job_id: str, namespace: str) -> None:
        self.http.put("job", job_id, "evaluate", body={"JobID": job_id}, namespace=namespace)

    def scale(self, job_id: str, namespace: str, group: str, count: int) -> None:
        self.http.put(
            "job", job_id, "scale", body={"Count": count, "Target": {"Group": group}}, namespace=namespace
        )

    def stop_allocation(self, allocation: Allocation, *, skip_delay: bool) -> None:
        skip = str(skip_delay).lower()
        self.http.put(
            "allocation", allocation.id, "stop", namespace=allocation.namespace, no_shutdown_delay=skip
        )

    def restart_allocation(self, allocation: Allocation, task: str | None) -> None:
        self._tell_client(allocation, "restart", {"TaskName": task or ""})

    def signal_allocation(self, allocation: Allocation, signal: str, task: str | None) -> None:
        self._tell_client(allocation, "signal", {"Task": task or "", "Signal": signal})

    def _tell_client(self, allocation: Allocation, verb: str, body: decode.Json) -> None:
        self.http.put("client", "allocation", allocation.id, verb, body=body, namespace=allocation.namespace)

    def decide_deployment(self, deployment: Deployment, verb: str) -> None:
        """`verb` is `promote` or `fail`."""
        body = {"DeploymentID": deployment.id, "All": True}
        self.http.put("deployment", verb, deployment.id, body=body, namespace=deployment.namespace)

    def launch_child(self, parent: JobSpec) -> str:
        """Dispatches a parameterized job, or forces a periodic one. Returns the child's id."""
        if parent.periodic:
            launch = self.http.put("job", parent.id, "periodic", "force", namespace=parent.namespace)
            return str(self.http.get("evaluation", launch["EvalID"], namespace=parent.namespace)["JobID"])
        return str(
            self.http.put("job", parent.id, "dispatch", body={}, namespace=parent.namespace)[
                "DispatchedJobID"
            ]
        )

    def placement_failures(self, job_id: str, namespace: str) -> list[str]:
        """Why the scheduler last failed to place the job, if it is still waiting for room."""
        return placement.failures(self.http, job_id, namespace)

    def task_messages(self, allocation: Allocation) -> list[str]:
        """The last thing that the client said about each task."""
        data = self.http.get("allocation", allocation.id, namespace=allocation.namespace)
        return [f"{task}: {said}" for task, said in decode.task_events(data).items()]

    def failing_checks(self, allocation: Allocation) -> list[str]:
        checks = self.http.get(
            "client", "allocation", allocation.id, "checks", namespace=allocation.namespace
        )
        return [
            f"check {check['Check']}: {check['Status']} {check.get('StatusCode') or ''} "
            + repr(" ".join(check["Output"].split())[:200])
            for check in (checks or {}).values()
            if check["Status"] != "success"
        ]

    def create_namespace(self, name: str) -> None:
        self.http.put("namespace", name, body={"Name": name})

    def create_pool(self, name: str) -> None:
        self.http.put("node", "pool", name, body={"Name": name})

    def pause_scheduler(self, paused: bool) -> None:
        config = self.http.get("operator", "scheduler", "configuration")["SchedulerConfig"]
        self.http.put("operator", "scheduler", "configuration", body={**config, "PauseEvalBroker": paused})

    def collect_garbage(self) -> None:
        self.http.put("system", "gc")
