"""What a scenario can ask of Nomad or of the CSI plugin. The first field of each is what it is aimed at."""

from typing import Any

from msgspec import Struct, structs


class Asked(Struct, frozen=True, omit_defaults=True, tag_field="name"):
    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def target(self) -> str:
        return str(structs.astuple(self)[0])

    @property
    def details(self) -> dict[str, Any]:
        """The other fields, if they were given."""
        values = ((field, getattr(self, field.name)) for field in structs.fields(self)[1:])
        return {field.name: value for field, value in values if value != field.default}


class OnNode(Asked, frozen=True):
    node: str  # its name


class Drain(OnNode, frozen=True, tag="drain"):
    deadline: float | None = None
    force: bool = False
    ignore_system: bool = False
    via: str = "api"


class CancelDrain(OnNode, frozen=True, tag="cancel-drain"):
    keep_ineligible: bool = False
    via: str = "api"


class MakeEligible(OnNode, frozen=True, tag="make-eligible"):
    via: str = "api"


class MakeIneligible(OnNode, frozen=True, tag="make-ineligible"):
    via: str = "api"


class ExpectDrain(OnNode, frozen=True, tag="expect-drain"):
    """The scenario leaves it to something else to drain the node."""


class AddNode(OnNode, frozen=True, tag="add-node"): ...


class PurgeNode(OnNode, frozen=True, tag="purge-node"): ...


class OnJob(Asked, frozen=True):
    job_id: str


class Run(OnJob, frozen=True, tag="run"):
    on: tuple[str, ...] = ()  # the nodes that it is to start on
    namespace: str = "default"


class Scale(OnJob, frozen=True, tag="scale"):
    count: int = 0
    group: str = ""  # the first, if none is named


class Stop(OnJob, frozen=True, tag="stop"): ...


class Purge(OnJob, frozen=True, tag="purge"): ...


class Launch(OnJob, frozen=True, tag="launch"): ...


class Evaluate(OnJob, frozen=True, tag="evaluate"): ...


class PromoteDeployment(OnJob, frozen=True, tag="promote-deployment"): ...


class FailDeployment(OnJob, frozen=True, tag="fail-deployment"): ...


class OnAllocation(Asked, frozen=True):
    allocation_id: str


class StopAllocation(OnAllocation, frozen=True, tag="stop-allocation"):
    skip_delay: bool = False


class RestartAllocation(OnAllocation, frozen=True, tag="restart-allocation"):
    task: str | None = None


class SignalAllocation(OnAllocation, frozen=True, tag="signal-allocation"):
    signal: str = ""
    task: str | None = None


class CreateVolume(Asked, frozen=True, tag="create-volume"):
    volume: str


class RegisterVolume(Asked, frozen=True, tag="register-volume"):
    volume: str


class SlowDown(Asked, frozen=True, tag="slow-down"):
    call: str
    seconds: float = 0.0


class FailCall(Asked, frozen=True, tag="fail"):
    call: str
    times: int = 0


class Cli(Asked, frozen=True, tag="cli"):
    arguments: tuple[str, ...]  # of `nomad`

    @property
    def target(self) -> str:
        return " ".join(self.arguments)


class Request(Cli, frozen=True, tag="request"):
    """Its arguments are an HTTP method and a path. As with a command, it may have asked for anything."""


class Refused(Asked, frozen=True, tag="refused"):
    """The latest action with that target was not carried out, so no event is owed for it."""

    subject: str


AnyAsked = (
    Drain | CancelDrain | MakeEligible | MakeIneligible | ExpectDrain | AddNode | PurgeNode
    | Run | Scale | Stop | Purge | Launch | Evaluate | PromoteDeployment | FailDeployment
    | StopAllocation | RestartAllocation | SignalAllocation
    | CreateVolume | RegisterVolume | SlowDown | FailCall | Cli | Request | Refused
)  # fmt: skip
