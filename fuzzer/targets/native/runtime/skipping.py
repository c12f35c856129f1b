"""Lets a harvester pass over the samples that it cannot use."""

import contextlib
import errno
from collections.abc import Iterator


@contextlib.contextmanager
def skipping_errors() -> Iterator[None]:
    """A lack of memory or of files is raised all the same, or the cache would keep a catalogue with holes in it."""
    try:
        yield
    except Exception as error:
        lacks = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT, errno.EIO)
        is_lack = isinstance(error, OSError) and error.errno in lacks
        if is_lack or isinstance(error, MemoryError) or "Cannot allocate memory" in str(error):
            raise
