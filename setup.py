"""The packages and C extensions. Everything else is in pyproject.toml."""

import os
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, find_packages, setup

# Free-threaded builds of Python have no stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
# Without a compiler the Python twins take over, which must not happen to a wheel for others.
REQUIRED = os.environ.get("TBTRACE_REQUIRE_EXTENSIONS", "") not in ("", "0")


def extension(name: str) -> Extension:
    source = Path(*name.split(".")).with_suffix(".c")
    return Extension(
        name,
        [source.as_posix()],
        depends=sorted(header.as_posix() for header in source.parent.glob("*.h")),
        # A user's CFLAGS replace Python's, and unoptimised the scanner is many times slower.
        extra_compile_args=[] if sys.platform == "win32" else ["-O3"],
        define_macros=[("Py_LIMITED_API", "0x030A0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
        optional=not REQUIRED,
    )


setup(
    packages=[*find_packages(include=["tb_plugin", "tb_plugin.*"]), "tb_plugin.fe_static"],
    ext_modules=[
        extension("tb_plugin.backend.readers.chrome._scanner"),
        extension("tb_plugin.sampler._sweeps"),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp310"}} if STABLE_ABI else {},
)
