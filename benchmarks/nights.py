"""Whether the commands stay quick and small as nights pile up.

Usage: python benchmarks/nights.py CORPUS [NIGHTS...]

It copies the campaigns of CORPUS once for each night, a day apart and with new ids, and does not compact the copy.
Then it prints each command's time and peak memory, and for the most nights does so again after `compact`.
"""

import os
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

MISFUSE = [sys.executable, "-m", "misfuse"]
COMMANDS = (["list"], ["status"], ["coverage"], ["digest"], ["report"])
# Each night leaves a file of its own in these, while campaigns join the files of the others.
FILE_FOR_EACH_NIGHT = ("campaigns", "tested", "workers")
JOINED = ("findings", "hits", "passing", "kept")
MOST_SEEDS = 10_000
ROWS_IN_GROUP = 20_000


def with_column(table, name, values):
    return table.set_column(table.schema.get_field_index(name), table.schema.field(name), values)


def nights_ago(table, night):
    """Gives the rows as a campaign would have left them so many nights earlier."""
    if not night:
        return table
    time_column = "found_at" if "found_at" in table.column_names else "at"
    table = with_column(table, time_column, pc.subtract(table[time_column], timedelta(days=night)))
    table = with_column(table, "campaign", pc.binary_join_element_wise(table["campaign"], str(night), "-"))
    if "id" in table.column_names:
        table = with_column(table, "id", pc.binary_join_element_wise(table["id"], str(night), "n"))
    return table


def make(source, corpus, nights):
    for folder in Path(source).iterdir():
        table = pa.concat_tables(map(pq.read_table, sorted(folder.glob("*.parquet"))))
        (copy := Path(corpus, folder.name)).mkdir(parents=True)
        if folder.name in FILE_FOR_EACH_NIGHT:
            for night in range(nights):
                pq.write_table(nights_ago(table, night), copy / f"{night:032x}.parquet", compression="zstd")
            continue
        copies = nights if folder.name in JOINED else 1
        if folder.name == "kept":
            copies = min(copies, max(MOST_SEEDS // max(len(table), 1), 1))
        table = pa.concat_tables(nights_ago(table, night) for night in range(copies))
        pq.write_table(table, copy / "part2-nights.parquet", compression="zstd", row_group_size=ROWS_IN_GROUP)


def measure(command, corpus):
    """Prints a row. The peak is the command's own, since another process made the corpus."""
    started = time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*MISFUSE, *command, "--corpus", str(corpus)], cwd=corpus.parent, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    failure = f" It ended with status {os.waitstatus_to_exitcode(status)}." if status else ""
    print(f"| {corpus.name} | {command[0]} | {seconds:.1f} | {cpu:.1f} | {usage.ru_maxrss / 1024:.0f} |{failure}")


def size_of(corpus):
    files = [file for file in corpus.rglob("*.parquet") if file.parent.name != "findings"]
    return f"{len(files):,} files and {sum(file.stat().st_size for file in files) / 2**20:.1f} MiB beside the findings"


def main(source, counts):
    has_digest = not subprocess.run([*MISFUSE, "digest", "--help"], capture_output=True).returncode
    commands = [command for command in COMMANDS if has_digest or command != ["digest"]]
    print("| Nights | Command | Seconds | CPU seconds | Peak MiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for nights in counts:
            corpus = Path(folder, str(nights))
            subprocess.run([sys.executable, __file__, "--make", source, str(corpus), str(nights)], check=True)
            for command in commands:
                measure(command, corpus)
        before, corpus = size_of(corpus), corpus.rename(corpus.with_name(f"{corpus.name}, compacted"))
        for command in (["compact"], *commands):
            measure(command, corpus)
        print(f"\n`compact` went from {before} to {size_of(corpus)}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--make"]:
        make(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    elif sys.argv[1:]:
        main(sys.argv[1], sorted(map(int, sys.argv[2:])) or [100, 1000])
    else:
        sys.exit(__doc__)
