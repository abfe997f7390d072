import sys

from drainproof.cli import main

sys.exit(main())
