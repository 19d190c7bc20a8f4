"""How a web process frees its memory."""

import ctypes
import gc
from contextlib import suppress

_MMAP_THRESHOLD = -3  # as glibc's malloc.h numbers it


def return_large_blocks() -> None:
    """Or glibc learns to keep freed blocks of up to 32 MB, in a separate heap for each thread."""
    with suppress(AttributeError, OSError):  # another C library
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 2**20)


def collect_in_short_pauses() -> None:
    """Call it once all is loaded, so that no search for garbage goes through that again."""
    gc.freeze()
    gc.set_threshold(5000, 1, 1)  # Pages leave much garbage, which costs five times as much once it is old.
