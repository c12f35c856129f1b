"""A tag that no rewrite has is accepted, and excludes nothing. So this looks for it in the database."""

import sys
from typing import Any

from fuzzer.targets.child.current import PROGRAM


def has_tag(database: Any, tag: str) -> bool:
    entries = getattr(database, "__db__", {})
    inner = {getattr(entry, "db", entry) for tagged in entries.values() for entry in tagged}
    return bool(entries.get(tag)) or any(has_tag(entry, tag) for entry in inner)


def require_tag(tag: str) -> None:
    if not has_tag(sys.modules[PROGRAM.Mode.__module__].optdb, tag):
        raise LookupError(f"no rewrite has the tag {tag}")
