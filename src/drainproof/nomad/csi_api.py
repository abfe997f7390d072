"""The calls to Nomad's HTTP API that CSI plugins and volumes need."""

from typing import NamedTuple

from drainproof.nomad.transport import Transport


class Counts(NamedTuple):
    """`nodes` and `controllers` are the healthy instances."""

    nodes: int
    nodes_expected: int
    controllers: int
    controllers_expected: int


class CsiApi:
    def __init__(self, http: Transport) -> None:
        self._http = http

    def counts(self, plugin_id: str) -> Counts | None:
        if (plugin := self._http.find("plugin", "csi", plugin_id)) is None:
            return None
        fields = ("NodesHealthy", "NodesExpected", "ControllersHealthy", "ControllersExpected")
        return Counts(*(plugin.get(field, 0) for field in fields))

    def plugins_of(self, node_id: str) -> set[str]:
        node = self._http.get("node", node_id)
        return {*(node.get("CSINodePlugins") or ()), *(node.get("CSIControllerPlugins") or ())}

    def register_volume(
        self, volume_id: str, external_id: str, namespace: str, plugin_id: str, access_mode: str
    ) -> None:
        volume = {
            "ID": volume_id,
            "Name": volume_id,
            "Namespace": namespace,
            "ExternalID": external_id,
            "PluginID": plugin_id,
            "RequestedCapabilities": [{"AccessMode": access_mode, "AttachmentMode": "file-system"}],
        }
        self._http.put("volume", "csi", volume_id, body={"Volumes": [volume]}, namespace=namespace)

    def claims(self, volume_id: str, namespace: str) -> set[str]:
        volume = self._http.get("volume", "csi", volume_id, namespace=namespace)
        return {*(volume.get("ReadAllocs") or ()), *(volume.get("WriteAllocs") or ())}
