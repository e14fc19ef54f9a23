"""The sdist, the wheel that is built from it, and TensorBoard on that wheel."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.builder import operator, write_trace
from tests.needs import missing

CHECKOUT = Path(__file__).parents[2]
BUILD_FILES = ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE")
WHEELS = CHECKOUT / "cibuildwheel.toml"
DEEP_FILE = "fe_static/some/folder/deep.js"


def build_wheel(folder, **environment):
    """From a copy, so that nothing left by an earlier build can stand in for a missing file."""
    source = folder / "source"
    for name in ("tb_plugin", "fe_static"):
        built = shutil.ignore_patterns("*.so", "__pycache__", ".*")
        shutil.copytree(CHECKOUT / name, source / name, ignore=built)
    for name in BUILD_FILES:
        shutil.copy(CHECKOUT / name, source)
    (source / DEEP_FILE).parent.mkdir(parents=True)
    (source / DEEP_FILE).write_text("export {};\n")
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source]
    subprocess.run(command, check=True, env=os.environ | environment)  # by way of the sdist
    [wheel] = folder.glob("*.whl")
    return wheel


def install(wheel, folder):
    """A new environment with this one's libraries but not its .pth files, nor so its checkout."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", wheel], check=True)
    [site] = folder.glob("lib/*/site-packages")
    libraries = folder / "libraries"
    libraries.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "tb_plugin" not in path.name:
            (libraries / path.name).symlink_to(path)
    (site / "libraries.pth").write_text(str(libraries))
    launcher = folder / "bin/tensorboard"
    launcher.write_text(f'#!/bin/sh\nexec "{python}" -E -m tensorboard.main "$@"\n')
    launcher.chmod(0o755)
    return folder / "bin"


def index_in_tensorboard(tensorboard, wheel, folder):
    write_trace(folder / "logs/run/w.json.gz", [operator("aten::add", 10, 5)])
    server = tensorboard("--logdir", folder / "logs", bin_folder=install(wheel, folder / "venv"))
    assert server.plugins()["profiler"]["enabled"]
    assert server.answer("tracks", trace=server.runs()["run"][0]["id"])[1]["slices"] == 1
    return server


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if not shutil.which(sysconfig.get_config_var("CC").split()[0]):
        missing("a C compiler")
    return build_wheel(tmp_path_factory.mktemp("wheel"))


def test_the_wheel_has_every_module_and_file_of_the_page_and_nothing_else(wheel):
    source = wheel.parent / "source"
    expected = {
        *(str(path.relative_to(source)) for path in source.glob("tb_plugin/**/*.py")),
        *(f"tb_plugin/{path.relative_to(source)}" for path in source.glob("fe_static/**/*.*")),
        *(f"{path.relative_to(source).with_suffix('')}.abi3.so" for path in source.rglob("_*.c")),
        "tb_plugin/py.typed",
    }
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == {name for name in expected if not name.endswith(".d.ts")}
    assert "-cp310-abi3-" in wheel.name


def test_tensorboard_runs_from_the_wheel(tensorboard, wheel, tmp_path):
    server = index_in_tensorboard(tensorboard, wheel, tmp_path)
    assert server.get("runs")[1]["notices"] == []
    deep = DEEP_FILE.replace("fe_static", "data/plugin/profiler/static")
    assert server.fetch(deep)[::2] == (200, b"export {};\n")


def test_without_a_compiler_it_installs_and_says_that_it_is_slow(tensorboard, tmp_path):
    server = index_in_tensorboard(tensorboard, build_wheel(tmp_path, CC="false"), tmp_path)
    [notice] = server.get("runs")[1]["notices"]
    assert "The C scanner is not in use" in notice


def test_a_wheel_for_others_is_not_built_without_its_extensions(tmp_path, capfd):
    [(name, value)] = re.findall(r'environment = \{ (\w+) = "(\w+)" \}', WHEELS.read_text())
    with pytest.raises(subprocess.CalledProcessError):
        build_wheel(tmp_path, CC="false", **{name: value})
    assert re.search(r"error: .*false", "".join(capfd.readouterr()), re.IGNORECASE)
    assert not list(tmp_path.glob("*.whl"))
