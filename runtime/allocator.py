"""The one allocator setting that our commands make."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting it in again takes a quarter of a CPU step.

    This holds for the whole process, so our commands call it, and the library doesn't.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
