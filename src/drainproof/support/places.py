"""Where drainproof finds its bundled files and keeps its own."""

import os
import tempfile
import time
from pathlib import Path

from drainproof.errors import BadInput, unknown

_PACKAGE = Path(__file__).resolve().parent.parent
_CHECKOUT = _PACKAGE.parent.parent

BUNDLE = _PACKAGE / "_bundle" if (_PACKAGE / "_bundle" / "e2e").is_dir() else _CHECKOUT
SUITES = BUNDLE / "e2e"
JOBS = BUNDLE / "jobs"
FIXTURES = BUNDLE / "fixtures"


def expand(path: str | os.PathLike[str]) -> Path:
    """With `~` filled in, as a shell does not do that after `--option=`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on an unknown user)


def bundled_or_path(
    kind: str, name: str | os.PathLike[str], folder: Path, suffix: str, home: Path = Path()
) -> Path:
    """A bare name means a bundled file. The rest are paths, from `home` or else from the current folder."""
    bundled = {path.name.removesuffix(suffix): path for path in sorted(folder.glob(f"*{suffix}"))}
    if isinstance(name, str) and name.lower() in bundled:
        return bundled[name.lower()]
    path = expand(name)
    tried = dict.fromkeys([home / path, path])
    for candidate in tried:
        if os.path.isfile(candidate):  # noqa: PTH113 (Path.is_file raises in a folder that we may not enter)
            return candidate.resolve()
    if path.suffix or len(path.parts) > 1:
        raise BadInput(f"there is no {kind} file at {' or '.join(map(str, tried))}")
    raise BadInput(unknown(kind, str(name), bundled))


def fresh_artifacts() -> Path:
    """Where a run's artifacts go by default. No two runs share it."""
    return Path("drainproof-artifacts", f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return _own_folder("DRAINPROOF_CACHE_DIR", user_cache_path("drainproof"), "cache")


def state_dir() -> Path:
    from platformdirs import user_state_path

    return _own_folder("DRAINPROOF_STATE_DIR", user_state_path("drainproof") / "ledgers", "ledgers")


def _own_folder(variable: str, usual: Path, name: str) -> Path:
    if chosen := os.environ.get(variable):
        if not _make(Path(chosen)):
            raise BadInput(f"{variable} names {chosen}, which is not a folder that you can write to")
        return Path(chosen).resolve()
    if _make(usual):
        return usual
    # Service accounts often have no home. We run what lies here, so it must be nobody else's.
    spare = Path(tempfile.gettempdir(), f"drainproof-{os.getuid()}")
    if _make(spare) and spare.lstat().st_uid == os.getuid() and _make(spare / name):
        return spare / name
    raise BadInput(f"cannot write to {usual}: set {variable} to a folder of yours")


def _make(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
