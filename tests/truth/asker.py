"""Runs under the product's Python: one command for each line of input, without starting Python again."""

import io
import json
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout

from drainproof import cli

for line in sys.stdin:
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        try:
            status = cli.main(json.loads(line))
        except BaseException:
            status = None
            traceback.print_exc()
    print(json.dumps([status, said.getvalue()]), flush=True)
