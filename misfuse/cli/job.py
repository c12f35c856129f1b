"""What a submitted Ray job runs."""

import json
import sys
from pathlib import Path

from cluster.ray.remote import JOB_FILE
from misfuse.cli.launch import launch
from misfuse.cli.main import exit_with_status

if __name__ == "__main__":
    exit_with_status(lambda: sys.exit(launch(**json.loads(Path(JOB_FILE).read_text()), as_json=False)))
