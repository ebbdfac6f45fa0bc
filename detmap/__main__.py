"""`python -m detmap`."""

import sys

from detmap.cli.main import main

sys.exit(main())
