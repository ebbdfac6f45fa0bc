"""CodaLab's scoring program. The reference data holds competition.toml and the files that it names."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("packages")))  # for a worker whose image lacks detmap

from detmap.cli.main import main

given, output = sys.argv[1:3]
sys.exit(main(["score", f"{given}/ref/competition.toml", f"{given}/res", "--out", output]))
