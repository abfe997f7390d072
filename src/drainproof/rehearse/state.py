"""The state that a group keeps, as far as its job shows it."""

from collections.abc import Iterator

from msgspec.structs import replace

from drainproof.budgets.entries import stated_in
from drainproof.nomad.api import shapes
from drainproof.nomad.api.decode import Json

# A mount from one of these is of the allocation's own files, or of the node's workings and not of data.
_NO_DATA = (
    "local", "secrets", "alloc", "../alloc", "${NOMAD_", "/dev", "/proc", "/sys", "/run", "/var/run", "/etc",
)  # fmt: skip


def noted(job: shapes.Job, raw: Json) -> shapes.Job:
    """With `WritesToNode` and `Budget`, which are all that is kept of the config and the meta in `raw`."""
    writers = {
        (group["Name"], task["Name"])
        for group in raw["TaskGroups"]
        for task in group.get("Tasks") or ()
        if any(source and not _is_no_data(source) for source in _writable_mounts(task.get("Config") or {}))
    }
    metas = {group["Name"]: group.get("Meta") for group in raw["TaskGroups"]}

    def marked(group: shapes.Group) -> shapes.Group:
        tasks = (replace(task, WritesToNode=(group.Name, task.Name) in writers) for task in group.Tasks)
        return replace(group, Tasks=tuple(tasks), Budget=stated_in(metas.get(group.Name), raw.get("Meta")))

    return replace(job, TaskGroups=tuple(map(marked, job.TaskGroups)))


def on_its_node(group: shapes.Group) -> Iterator[str]:
    """What it writes to that no replacement on another node has, in words."""
    for volume in group.Volumes.values():
        if volume.Type != "csi" and not volume.ReadOnly:
            yield f"the host volume {volume.Source}"
    yield from (f"a folder that the task {task.Name} mounts" for task in group.Tasks if task.WritesToNode)


def is_kept_by(group: shapes.Group) -> bool:
    disk, volumes = group.EphemeralDisk, group.Volumes.values()
    return disk.Sticky or disk.Migrate or any(on_its_node(group)) or any(not v.ReadOnly for v in volumes)


def _writable_mounts(config: Json) -> Iterator[str]:
    """Their sources, as the container drivers spell them."""
    for volume in _listed(config.get("volumes")):
        source, *rest = str(volume).split(":")
        if rest and "ro" not in rest[-1].split(","):
            yield source
    for mount in (*_listed(config.get("mount")), *_listed(config.get("mounts"))):
        if isinstance(mount, dict) and not mount.get("readonly"):
            yield str(mount.get("source") or "")


def _is_no_data(source: str) -> bool:
    path = source.removeprefix("./")
    return any(path == top or path.startswith(top if top.endswith("_") else f"{top}/") for top in _NO_DATA)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else ([value] if value else [])
