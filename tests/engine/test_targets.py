"""Other processors, and the cache of compiled kernels."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding, ir

import sparselets
from sparselets.cpu import target

DIGEST = """
import hashlib, skimage.data, sparselets, sparselets.cpu.target
digest = hashlib.sha256()
for method in ("coarse-to-fine", "sparselets", "exact", "cascade"):
    with sparselets.Detector(device="cpu", method=method, min_confidence=0, classes=["person", "dog"]) as detector:
        found = detector(skimage.data.astronaut()[:301, :277, ::-1])
    assert len(found)
    digest.update(found.xyxy.tobytes() + found.score.tobytes() + found.parts.tobytes())
print(sparselets.cpu.target.PATH, digest.hexdigest(), sep=":")
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture(scope="module")
def native():
    return python(DIGEST).split(":")[1]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64") or target.WORDS < 8, reason="needs AVX2")
@pytest.mark.parametrize(
    ("path", "cpu", "features"), [("AVX2", "haswell", "+avx2,+fma"), ("portable", "x86-64-v2", "+sse4.2")]
)
def test_every_vector_path_gives_the_same_detections(native, path, cpu, features):
    assert python(DIGEST, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features).split(":") == [path, native]


@pytest.mark.parametrize(
    ("triple", "features", "instructions"),
    [
        ("aarch64-unknown-linux-gnu", "+neon,+dotprod", ["sdot", "sqrdmulh"]),
        ("x86_64-unknown-linux-gnu", "+avx2,+avxvnni", ["vpdpbusd", "vpmulhrsw"]),
    ],
)
def test_paths_compile_to_their_instructions(triple, features, instructions):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        machine = binding.Target.from_triple(triple).create_target_machine(features=features)
    except RuntimeError:
        pytest.skip(f"this build of LLVM cannot compile for {triple}")
    words, shorts = ir.VectorType(ir.IntType(32), 16), ir.VectorType(ir.IntType(16), 32)
    module, path = ir.Module(), target.choose_path("", features)
    function = ir.Function(module, ir.FunctionType(shorts, [words] * 3 + [shorts]), "both")
    builder = ir.IRBuilder(function.append_basic_block())
    sums = builder.bitcast(target.dot(builder, *function.args[:3], path), shorts)
    builder.ret(target.multiply_fraction(builder, sums, function.args[3], path))
    assembly = machine.emit_assembly(binding.parse_assembly(str(module)))
    assert all(instruction in assembly for instruction in instructions)


def test_the_cache_lies_outside_the_install_and_follows_imported_constants(tmp_path):
    package = shutil.copytree(
        Path(sparselets.__file__).parent, tmp_path / "sparselets", ignore=lambda *_: ["__pycache__"]
    )
    (package / "constant.py").write_text("VALUE = 1\n")
    (package / "probe.py").write_text(
        "from sparselets.constant import VALUE\nfrom sparselets.pipeline.jit import compiled\n"
        "@compiled\ndef probe():\n    return VALUE\n"
    )
    code = "from sparselets.probe import probe; print(probe(), len(probe.stats.cache_hits))"
    environment = {
        "PYTHONPATH": str(tmp_path),
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    assert [python(code, **environment) for _ in range(2)] == ["1 0\n", "1 1\n"]
    (package / "constant.py").write_text("VALUE = 2\n")
    assert python(code, **environment) == "2 0\n"
    assert not list(package.rglob("*.nb?"))
