"""Keeps the paths of a release importable: a user's rule may well import `drainproof.records`."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_HOMES = {
    "support": "durations versions places redaction userfiles report.files",
    "history": "records",
    "nomad": "node_filter history.recorder backends.clocks",
    "judging": "judge findings known_issues rules report.results report.figures",
    "backends": "profile settings nomad.agent_config",
    "running": "trial",
}


class MovedModules:
    """An import hook that answers an old path with the module itself, so that its classes stay the same."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        for home, modules in _HOMES.items():
            for old in modules.split():
                if f"{name}.".startswith(f"drainproof.{old}."):
                    new = name.replace(old, f"{home}.{old.rpartition('.')[2]}", 1)
                    return ModuleSpec(name, self, loader_state=new)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = import_module(module.__spec__.loader_state)
