"""`python -m jflow`, the same as the `jflow` command."""

import sys

from jflow.cli.main import main

sys.exit(main())
