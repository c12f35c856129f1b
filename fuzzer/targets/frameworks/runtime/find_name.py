"""Looks for the name of a pass or an option among the strings of the loaded libraries."""

import mmap
import os


def require_in_libraries(name: str) -> None:
    if not os.path.exists("/proc/self/maps"):
        return
    with open("/proc/self/maps") as maps:
        paths = {line.split(maxsplit=5)[-1].strip() for line in maps if ".so" in line}
    for path in sorted(filter(os.path.isfile, paths), key=os.path.getsize, reverse=True):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            if contents.find(name.encode()) >= 0:
                return
    raise LookupError(f"no loaded library mentions {name}")
