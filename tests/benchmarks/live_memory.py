"""Where a server's memory goes as samples accumulate, one a request, to sixteen dryers. It needs wrk and glibc.

Usage: python -m tests.benchmarks.live_memory [--samples N]
The server runs in this process, so that the allocators can be asked what they hold.
"""

import _sqlite3
import argparse
import ctypes
import gc
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from tests.benchmarks import live_workload
from tests.support.server import served

MB = 2**20
_FIELDS = ("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost")


class HeapInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = tuple((name, ctypes.c_size_t) for name in _FIELDS)


def holdings(folder):
    """Return what the process holds now, by name."""
    libc, sqlite = ctypes.CDLL(None), ctypes.CDLL(getattr(_sqlite3, "__file__", None))
    libc.mallinfo2.restype, sqlite.sqlite3_memory_used.restype = HeapInfo, ctypes.c_int64
    gc.collect()
    process, heap, in_sqlite = psutil.Process(), libc.mallinfo2(), sqlite.sqlite3_memory_used()
    return {
        "resident MB": process.memory_info().rss / MB,
        "SQLite MB": in_sqlite / MB,
        "other C MB": (heap.uordblks + heap.hblkhd - in_sqlite) / MB,
        "freed C MB": heap.fordblks / MB,
        "1,000 objects": sys.getallocatedblocks() / 1000,
        "connections": sum(file.path == f"{folder / 'site.db'}-wal" for file in process.open_files()),
        "threads": threading.active_count(),
    }


def main(work, samples):
    site = live_workload.make_site(work, 16)
    with site, served(site) as client:
        sent, mark, requests = 0, 0, live_workload.samples_for(16)
        print(f"{'samples':>14}", *(f"{name:>14}" for name in holdings(work)))
        while sent < samples:
            live_workload.requests_per_second(work, client.url, requests, 3, client.tokens["ppcs"])
            if (sent := sum(latest.count for latest in client.live.latest_values.values())) >= min(mark, samples):
                print(f"{sent:14,}", *(f"{amount:14.2f}" for amount in holdings(work).values()), flush=True)
                mark += samples / 20


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--samples", type=int, default=10**6)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().samples)
