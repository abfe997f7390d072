"""Puts a volume's folder at a target path.

With root that is a bind mount. Without, it is a folder that holds a link, which drainproof's task
driver follows. A bare link would not do: when an unpublish fails, Nomad tries to delete the target, and
takes success for an unmount.
"""

import ctypes
import errno
import os
from contextlib import suppress
from pathlib import Path

_LINK = ".drainproof-volume"
_MS_BIND = 4096


def mount(source: Path, target: Path, *, bind: bool) -> None:
    target.mkdir(exist_ok=True)
    if resolve(target).samefile(source):
        return
    if bind:
        _call("mount", bytes(source), bytes(target), None, ctypes.c_ulong(_MS_BIND), None)
    else:
        (target / _LINK).symlink_to(source)


def unmount(source: Path, target: Path) -> None:
    with suppress(FileNotFoundError):
        if target.samefile(source):
            _call("umount2", bytes(target), 0)
        (target / _LINK).unlink(missing_ok=True)
        target.rmdir()


def resolve(target: Path) -> Path:
    """The folder that a task gets if it mounts `target`."""
    return (target / _LINK).readlink() if (target / _LINK).is_symlink() else target


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        number = ctypes.get_errno() or errno.EIO
        raise OSError(number, f"{function}: {os.strerror(number)}")
