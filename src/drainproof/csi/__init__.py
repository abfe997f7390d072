"""A real CSI plugin for scenarios. The names in `__all__` are public: see docs/reference/csi.md."""

from drainproof.csi.handles import Plugin, Volume, run_plugin

__all__ = ["Plugin", "Volume", "run_plugin"]
