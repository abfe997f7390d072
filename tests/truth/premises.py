"""An estate on a real cluster, and what its operator does there."""

from contextlib import contextmanager

from drainproof import csi, eventually
from drainproof.backends.profile import Profile
from drainproof.backends.settings import Settings
from drainproof.nomad.api.transport import Transport
from drainproof.running.trial import Trial
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.needs import Needs
from truth import jobspecs
from truth.estate import NAMESPACES, node_name
from truth.machine import Machine

PATIENCE = 90


@contextmanager
def opened(estate, build, folder):
    """`folder` gets the tasks' marks, the host volumes and the agents' logs."""
    for name in "marks", "batch-ends":
        (folder / name).write_text("")
    first, *others = (_client(estate, number, folder) for number in range(1, len(estate.nodes) + 1))
    profile = "csi" if any(job.volume for job in estate.jobs) else None
    settings = Settings(profile=Profile() if estate.token == "default" else Profile(acl=True))
    trial = Trial("truth", settings, build, Needs(clients=1, profile=profile, client_config=first), folder)
    try:
        context = trial.start()._context
        for name in [context.backend.add_client(config, None) for config in others]:  # they start together
            context.backend.await_agent(name, PATIENCE)
        context.catch_up()
        yield Premises(estate, Cluster(context), context.backend, folder)
    finally:
        trial.close()


def _client(estate, number, folder):
    node, path = estate.nodes[number - 1], folder / f"volume-of-{node_name(number)}"
    if node.host_volume:
        path.mkdir()
    settings = {
        "cpu_total_compute": jobspecs.CPU,
        "memory_total_mb": estate.memory_of(number),
        "max_kill_timeout": f"{estate.max_kill_timeout}s",
        "meta": {"rack": node.rack},
        "host_volume": {"data": {"path": str(path)}} if node.host_volume else None,
        "host_network": {"public": {"cidr": "127.0.0.1/32"}},  # the default one has each port on ::1 too
    }
    return {"client": settings}


class Premises:
    def __init__(self, estate, cluster, backend, folder):
        self.estate, self.folder = estate, folder
        self.endpoint = backend.endpoint()
        self.http = Transport(backend.endpoint)
        self.machine = Machine(backend.shared_folder(), folder / "marks")
        self.specs = []  # of the jobs that stay
        self._cluster = cluster
        self._ids = dict(enumerate((node.id for node in cluster.nodes), 1))
        for name in NAMESPACES[1:]:
            self.http.put("namespace", name, body={"Name": name})
        self._plugin = csi.run_plugin(cluster, "monolith") if estate.has_csi else None
        self.system_jobs = {job.key for job in estate.jobs if job.kind == "system"}
        if self._plugin:
            self.specs.append(self.http.get("job", self._plugin.node_job.id))
            self.system_jobs.add(f"default/{self._plugin.node_job.id}")

    def deploy(self, jobs):
        """Returns once all is steady."""
        for job in sorted(jobs, key=lambda job: job.kind != "system"):
            self._register(job)
        for job in jobs:
            if job.has_run:
                self.launch(job)
        eventually(lambda: self._assert_steady(jobs), timeout=PATIENCE)

    def _register(self, job):
        volume = None
        if "csi" in job.volume:
            volume = self._plugin.create_volume(shared=job.volume != "csi", namespace=job.namespace).id
        spec = jobspecs.jobspec(job, self.folder, volume)
        self.specs += [spec] if job.stays else []
        closed = [] if job.kind == "system" else [n for n in self._ids if n not in job.starts_on]
        self.set_eligibility(closed, "ineligible")
        answer = self.http.put("jobs", body={"Job": spec}, namespace=job.namespace)
        if answer["EvalID"]:
            path = "evaluation", answer["EvalID"]
            eventually(lambda: self.http.get(*path, namespace=job.namespace)["Status"] != "pending")
        self.set_eligibility(closed, "eligible")

    def set_eligibility(self, numbers, eligibility):
        for number in numbers:
            self.http.put("node", self._ids[number], "eligibility", body={"Eligibility": eligibility})

    def _assert_steady(self, jobs):
        allocations, marks = self.allocations(), self.machine.marks()
        for job in jobs:
            if job.kind == "periodic":
                wanted, sign = job.has_run, "finished"
            else:
                wanted = self.estate.instances_of(job)
                sign = "listens" if job.service else "started"
            ready = sum((mark.job, mark.task, mark.what) == (job.key, "main", sign) for mark in marks)
            assert ready == wanted, f"{job.key} has {ready} of {wanted} instances"
        for each in allocations:
            status = "complete" if "/periodic-" in each["JobID"] else "running"
            assert each["ClientStatus"] == status, f"{each['Name']} is {each['ClientStatus']}"
            health = (each.get("DeploymentStatus") or {}).get("Healthy")
            assert health is not None or each["JobType"] != "service", f"{each['Name']} has no health yet"
        for each in self.http.get("deployments", namespace="*"):
            assert each["Status"] == "successful", f"the deployment of {each['JobID']} is {each['Status']}"
        return True

    def token(self, policy):
        """The secret of the estate's kind of token, given the smallest policy that the docs name."""
        hidden = self.estate.jobs[0].namespace
        match self.estate.token:
            case "smallest":
                texts = [policy]
            case "denied":
                texts = [policy, f'namespace "{hidden}" {{ policy = "deny" }}']
            case "confined":
                texts = [
                    policy.replace('namespace "*"', f'namespace "{n}"') for n in NAMESPACES if n != hidden
                ]
        names = [f"truth-{abs(hash(text))}" for text in texts]
        for name, text in zip(names, texts, strict=True):
            self.http.put("acl", "policy", name, body={"Name": name, "Rules": text})
        return self.http.put("acl", "token", body={"Type": "client", "Policies": names})["SecretID"]

    def drain(self, numbers, deadline):
        """A `deadline` below zero is force."""
        terms = {"Deadline": jobspecs.nanoseconds(deadline), "IgnoreSystemJobs": self.estate.ignore_system}
        for number in numbers:
            self.http.put("node", self._ids[number], "drain", body={"DrainSpec": terms})

    def cancel(self, numbers):
        for number in numbers:
            self.http.put("node", self._ids[number], "drain", body={"DrainSpec": None, "MarkEligible": False})

    def draining(self):
        ids = {node["ID"] for node in self.http.get("nodes") if node["Drain"]}
        return [number for number, node_id in self._ids.items() if node_id in ids]

    def allocations(self):
        return self.http.get("allocations", namespace="*", task_states="false")

    def launch(self, job):
        self.http.put("job", job.name, "periodic", "force", namespace=job.namespace)

    def purge(self, job):
        self.http.delete("job", job.name, namespace=job.namespace, purge="true")

    def collect(self):
        self.http.put("system", "gc")
