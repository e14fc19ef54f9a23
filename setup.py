"""The packages and C extensions. Everything else is in pyproject.toml."""

import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, find_packages, setup

# Free-threaded builds of Python have no stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


def extension(name: str, sources: list[str], headers: list[str]) -> Extension:
    return Extension(
        name,
        sources,
        depends=headers,
        # A user's CFLAGS replace Python's, and unoptimised the scanner is many times slower.
        extra_compile_args=[] if sys.platform == "win32" else ["-O3"],
        define_macros=[("Py_LIMITED_API", "0x030A0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
        optional=True,  # without a compiler the Python twins take over
    )


CHROME = "tb_plugin/backend/readers/chrome"

setup(
    packages=[*find_packages(include=["tb_plugin", "tb_plugin.*"]), "tb_plugin.fe_static"],
    ext_modules=[
        extension(
            "tb_plugin.backend.readers.chrome._scanner",
            [f"{CHROME}/_scanner.c"],
            sorted(header.as_posix() for header in Path(CHROME).glob("*.h")),
        ),
        extension(
            "tb_plugin.sampler._sweeps",
            ["tb_plugin/sampler/_sweeps.c"],
            ["tb_plugin/sampler/number_paths.h", "tb_plugin/sampler/walk_forest.h"],
        ),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp310"}} if STABLE_ABI else {},
)
