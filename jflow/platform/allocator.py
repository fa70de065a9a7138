"""Having glibc's allocator keep freed memory between steps."""

from __future__ import annotations

import ctypes
import mmap
import os
import platform

_MIB, _GIB = 1 << 20, 1 << 30

# Each is glibc's environment variable, its tunable, its number for `mallopt`, and our values.
# Older versions refuse an mmap threshold above 32 MiB, and then keep the one set before it.
_TRIM, _MMAP, _MOST_MAPPINGS, _ARENAS = -1, -3, -4, -8
_ALLOCATOR = [
    ("MALLOC_TRIM_THRESHOLD_", "trim_threshold", _TRIM, [_GIB]),
    ("MALLOC_MMAP_THRESHOLD_", "mmap_threshold", _MMAP, [32 * _MIB, 256 * _MIB]),
    ("MALLOC_ARENA_MAX", "arena_max", _ARENAS, [1]),
]

_HUGE_PAGES = 14  # The advice MADV_HUGEPAGE.

_adjusted: set[int] = set()
_largest_kept = 256 * _MIB


def keep_freed_memory() -> None:
    """Stop glibc from returning a step's buffers to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] != "glibc":
        return
    for variable, tunable, parameter, values in _ALLOCATOR:
        if variable not in os.environ and tunable not in os.environ.get("GLIBC_TUNABLES", ""):
            _adjusted.add(parameter)
            for value in values:
                ctypes.CDLL(None).mallopt(parameter, value)
    if _adjusted.issuperset([_TRIM, _MMAP]):
        _advise_huge_pages([30 * _MIB] * 30)


def _advise_huge_pages(sizes: list[int]) -> None:
    """Extend the heap by some blocks, which take no memory until used, and then take it in 2 MB
    at a time. That makes 500 times fewer page faults, and as many fewer misses of the TLB."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    blocks = [(libc.malloc(ctypes.c_size_t(size)), size) for size in sizes]
    for address, size in blocks:
        if address is not None:
            start = ctypes.c_void_p(address - address % mmap.PAGESIZE)
            libc.madvise(start, ctypes.c_size_t(size + address % mmap.PAGESIZE), _HUGE_PAGES)
            libc.free(ctypes.c_void_p(address))


def keep_scratch_memory(size: int) -> None:
    """If freed memory is being kept, keep a block of this many bytes too, which each step needs."""
    global _largest_kept
    if size < _largest_kept or not _adjusted.issuperset([_TRIM, _MMAP]):
        return
    _largest_kept, libc = size + size // 8, ctypes.CDLL(None)
    libc.malloc_trim(0)  # What the interpreter has freed lies in pieces that are too small.
    libc.mallopt(_TRIM, 2 * _largest_kept + _GIB if _largest_kept < _GIB // 2 else -1)
    if _largest_kept > _GIB or not libc.mallopt(_MMAP, _largest_kept):
        libc.mallopt(_MOST_MAPPINGS, 0)
    _advise_huge_pages([size])
