"""Ways to make a machine fail for one process."""

import ctypes
import os
import resource
import subprocess
import sys
from pathlib import Path

from tests.builder import operator, write_trace

TBTRACE = Path(sys.executable).parent / "tbtrace"
_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, _CAP_FOWNER = 24, 1, 3


def write_slices(path, count, name="op"):
    """Dated long enough ago to be indexed unasked."""
    write_trace(path, [operator(name, 10 + 2 * n, 1, n=n**3) for n in range(count)])
    os.utime(path, (1e9, 1e9 + count))
    return path


def tbtrace(*arguments, **options):
    return subprocess.run([TBTRACE, *arguments], capture_output=True, text=True, **options)


def obey_permissions():
    """For `preexec_fn`. Root writes to read-only folders, unless it gives up the right to."""
    if os.geteuid() == 0:
        for capability in (_CAP_DAC_OVERRIDE, _CAP_FOWNER):
            assert ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0) == 0


def limit_files_to(size_bytes):
    """For `preexec_fn`. Past this size a write fails part-way, as on a full disk."""

    def limit():
        # Python 3.11 keeps a .pyc file that was cut short, and every later import of it fails.
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, size_bytes))

    return limit


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }
