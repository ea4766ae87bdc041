import re
import shutil
import subprocess

import pytest

from sparselets.cuda import build, tables
from sparselets.model import types
from sparselets.pipeline import bank, keys, plan, proposals

pytestmark = pytest.mark.cuda
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
SOURCE = "".join(path.read_text() for path in build.SOURCES.glob("*.cu*"))


@needs_nvcc
@pytest.mark.parametrize("capability", [75, 89, 90])
def test_every_kernel_compiles_without_warnings_or_spills(capability):
    _, log = build.compile_kernels(capability, "-Xptxas=-v", "--Werror=all-warnings")
    local_bytes = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", log)
    assert local_bytes == [("0", "0", "0")] * SOURCE.count("__global__"), log


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_kernels_and_the_host_share_their_constants():
    shared = {
        name: getattr(module, name)
        for module in (types, bank, keys, plan, proposals, tables)
        for name in re.findall(r"^constexpr int (\w+)", SOURCE, re.M)
        if hasattr(module, name)
    }
    assert shared.keys() >= {name for name in vars(tables) if name.isupper() and name[0] != "_"}
    lines = re.findall(r"^constexpr int .*", (build.SOURCES / "common.cuh").read_text() + SOURCE, re.M)
    checks = [f"static_assert({name} == {value});" for name, value in shared.items()]
    program = "\n".join([*dict.fromkeys(lines), *checks])
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", "-xc++", "-"], input=program, text=True, check=True)
