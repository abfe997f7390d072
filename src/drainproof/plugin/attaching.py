"""Reads `--attach` and its companions."""

import pytest

from drainproof.backends.attached.attachment import Attachment
from drainproof.errors import BadInput
from drainproof.plugin import options


def attachment(config: pytest.Config) -> Attachment | None:
    attached = Attachment.of(
        options.get(config, "attach"),
        options.get(config, "drain_nodes"),
        bool(options.get(config, "evict_others")),
    )
    if not attached:
        return None
    for name in "backend", "cluster", "upgrade_from":
        if options.get(config, name):
            raise BadInput(
                f"--{name.replace('_', '-')} is for clusters that drainproof starts, not for --attach"
            )
    if len(options.specs(config)) > 1:
        raise BadInput("with --attach, --nomad only names the command line to use: give it once")
    if len(getattr(config.option, "tx", None) or ()) > 1:
        raise BadInput("with --attach, scenarios run one at a time: leave out -n")
    return attached
