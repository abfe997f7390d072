"""Compiles the `.proto` files here, to the given path or in place. It needs grpcio-tools."""

import subprocess
import sys

from drainproof.programs.wire import DESCRIPTORS

if __name__ == "__main__":
    folder, target = DESCRIPTORS.parent, sys.argv[1] if sys.argv[1:] else DESCRIPTORS
    sources = sorted(path.name for path in folder.glob("*.proto"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{folder}", f"--descriptor_set_out={target}"]
    sys.exit(subprocess.call([*protoc, *sources]))
