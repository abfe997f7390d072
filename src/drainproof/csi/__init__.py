"""A real CSI plugin for scenarios. The names in `__all__` are public; docs/csi.md describes them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drainproof.csi.handles import Plugin, Volume, run_plugin

__all__ = ["Plugin", "Volume", "run_plugin"]


def __getattr__(name: str) -> Any:
    # Imported on first use: the plugin and the task driver live in this package, and must start quickly.
    if name in __all__:
        from drainproof.csi import handles

        return getattr(handles, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
