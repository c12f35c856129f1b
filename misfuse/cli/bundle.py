"""For `doctor --bundle`: a campaign that runs beside the checks, and the one file that holds the results of both."""

import io
import json
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from cluster import PACKAGES_FOLDER
from corpus.store.private_text import shareable_text
from fuzzer.errors import InputError
from fuzzer.targets.target import Target, install_for
from misfuse.cli.files import write_file
from misfuse.cli.output import BAD_INPUT, counted, note

# This finds misfuse whether or not it is installed, and imports nothing from the working folder.
_START = f"import sys; sys.path[0] = {PACKAGES_FOLDER!r}; from misfuse.__main__ import main; main()"
# A campaign's clock starts at its first compiled graph, and it shrinks its last findings after the clock has stopped.
_FUZZING_SHARE = 0.7
_BUDGET_FLAG = "--time={seconds:.3f}s"
_SECONDS_TO_STOP = 30


class Bundle:
    """The file is written on leaving the `with` block, so that an error or Ctrl-C loses nothing that was found."""

    def __init__(self, path: Path, seconds: float) -> None:
        self._path, self._seconds = path, seconds
        self._scratch = tempfile.TemporaryDirectory(prefix="misfuse-bundle-")
        self._folder = Path(self._scratch.name)
        self._campaign: subprocess.Popen[bytes] | None = None
        self._deadline = 0.0
        self.results = self._folder / "doctor.json"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_campaign()
        if (log := self._folder / "campaign.log").exists():  # its hints must name the corpus as it is unpacked
            log.write_text(shareable_text(log.read_text(errors="replace").replace(f"{self._folder}/", "")))
        if self.results.exists():
            self.results.write_text(json.dumps(_shareable(json.loads(self.results.read_bytes())), indent=1))
        if (events := self._folder / "campaign.jsonl").exists():
            whole_lines = events.read_bytes().split(b"\n")[:-1]
            events.write_text("".join(f"{json.dumps(_shareable(json.loads(line)))}\n" for line in whole_lines))
        content = io.BytesIO()
        with self._scratch, zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(self._folder.rglob("*")):
                archive.write(path, path.relative_to(self._folder))
        write_file(self._path, content.getvalue())

    def start_campaign(self, targets: Sequence[Target], builds: Mapping[str, str], device: str) -> None:
        """A target that cannot be installed is left out. Its check says why."""
        flags = []
        for target in targets:
            with suppress(InputError):
                install_for(target, builds, device)
                flags += ["-t", f"{target.label}:{','.join(target.mode_names)}".rstrip(":")]
        if not flags:
            return
        flags += [f"--build={name}={python}" for name, python in builds.items()]
        flags += ["--device", device, _BUDGET_FLAG.format(seconds=self._seconds * _FUZZING_SHARE)]
        command = [sys.executable, "-c", _START, "run", *flags, "--no-ray", "--json", "--corpus"]
        note("A campaign runs beside the checks.")
        self._deadline = time.monotonic() + self._seconds
        with (self._folder / "campaign.jsonl").open("wb") as events, (self._folder / "campaign.log").open("wb") as log:
            self._campaign = subprocess.Popen(
                [*command, self._folder / "corpus"], stdin=subprocess.DEVNULL, stdout=events, stderr=log
            )

    def finish_campaign(self) -> dict[str, Any]:
        """Waits for the campaign until the time is up. Gives its exit status, and what it did or why it failed."""
        row: dict[str, Any] = {"status": BAD_INPUT, "graphs": 0, "buckets": 0, "devices": {}, "problem": None}
        if self._campaign is None:
            return {**row, "problem": "none of its targets is installed"}
        with suppress(subprocess.TimeoutExpired):
            self._campaign.wait(self._deadline - time.monotonic())
        self._stop_campaign()
        row["status"] = self._campaign.returncode
        with suppress(ValueError, KeyError):  # a campaign that failed has no summary
            summary = json.loads(self._last_line("campaign.jsonl"))
            row |= {name: summary[name] for name in ("graphs", "buckets", "devices")}
        if row["status"]:
            row["problem"] = self._last_line("campaign.log")
        return row

    def _last_line(self, name: str) -> str:
        return (self._folder / name).read_text(errors="replace").strip().rpartition("\n")[2]

    def _stop_campaign(self) -> None:
        if self._campaign is None:
            return
        self._campaign.send_signal(signal.SIGINT)
        try:
            self._campaign.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self._campaign.kill()
            self._campaign.wait()


def _shareable(value: Any) -> Any:
    """The bundle is meant to be passed on, so each text in a JSON value is treated as the corpus treats a log."""
    if isinstance(value, dict):
        return {key: _shareable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_shareable, value))
    return shareable_text(value) if isinstance(value, str) else value


def campaign_text(row: Mapping[str, Any]) -> str:
    lines = [f"campaign: {counted(row['graphs'], 'graph')} tested, {counted(row['buckets'], 'bucket')} of findings"]
    for device, runs in row["devices"].items():
        lines.append(f"wholly checked on {device}: {', '.join(f'{mode} {count:,}' for mode, count in runs.items())}")
    if row["problem"]:
        lines.append(f"it failed: {row['problem']}")
    return "\n  ".join(lines)
