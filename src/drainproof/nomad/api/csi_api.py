"""The calls to Nomad's HTTP API that CSI plugins and volumes need."""

from typing import Any, NamedTuple

from drainproof.nomad.api.transport import Transport

Spec = dict[str, Any]


class Counts(NamedTuple):
    """`nodes` and `controllers` are the healthy instances."""

    nodes: int
    nodes_expected: int
    controllers: int
    controllers_expected: int


def volume_spec(volume_id: str, name: str, namespace: str, plugin_id: str, access_mode: str) -> Spec:
    return {
        "ID": volume_id,
        "Name": name,
        "Namespace": namespace,
        "PluginID": plugin_id,
        "RequestedCapabilities": [{"AccessMode": access_mode, "AttachmentMode": "file-system"}],
    }


class CsiApi:
    def __init__(self, http: Transport) -> None:
        self._http = http

    def counts(self, plugin_id: str, *, stale: bool = False) -> Counts | None:
        """With `stale`, by the account of the server that is asked, and not the leader's."""
        if (plugin := self._http.find("plugin", "csi", plugin_id, stale="true" if stale else None)) is None:
            return None
        fields = ("NodesHealthy", "NodesExpected", "ControllersHealthy", "ControllersExpected")
        return Counts(*(plugin.get(field, 0) for field in fields))

    def plugins_of(self, node_id: str) -> set[str]:
        node = self._http.get("node", node_id)
        return {*(node.get("CSINodePlugins") or ()), *(node.get("CSIControllerPlugins") or ())}

    def register_volume(self, volume: Spec) -> None:
        self._http.put(
            "volume", "csi", volume["ID"], body={"Volumes": [volume]}, namespace=volume["Namespace"]
        )

    def create_volume(self, volume: Spec) -> Spec:
        """Has the plugin make it. Returns the spec with what the plugin has added."""
        path, body = ("volume", "csi", volume["ID"], "create"), {"Volumes": [volume]}
        (made,) = self._http.put(*path, body=body, namespace=volume["Namespace"])["Volumes"]
        return volume | {key: made.get(key) for key in ("ExternalID", "Context")}

    def delete_volume(self, volume_id: str, namespace: str) -> None:
        self._http.delete("volume", "csi", volume_id, "delete", namespace=namespace)

    def jobs_using(self, volume_id: str, namespace: str) -> set[str]:
        volume = self._http.find("volume", "csi", volume_id, namespace=namespace) or {}
        return {allocation["JobID"] for allocation in volume.get("Allocations") or ()}

    def claims(self, volume_id: str, namespace: str) -> set[str]:
        volume = self._http.get("volume", "csi", volume_id, namespace=namespace)
        return {*(volume.get("ReadAllocs") or ()), *(volume.get("WriteAllocs") or ())}
