"""The only place that chooses instructions. Every choice gives the same integers."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

Value = Any  # an LLVM value
_BYTE, _SHORT, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_WORDS_BY_PATH = {"AVX-512 VNNI": 16, "AVX-VNNI": 8, "AVX2": 8, "Arm dot product": 4, "portable": 4}


def choose_path(cpu: str, features: str) -> str:
    """The best vector path for LLVM's name of a processor and its list of features."""
    present = set(features.split(","))
    if {"+avx512vnni", "+avx512bw"} <= present:
        return "AVX-512 VNNI"
    if "+avxvnni" in present:
        return "AVX-VNNI"
    if "+avx2" in present or (not features and cpu in ("haswell", "skylake", "znver2", "znver3", "x86-64-v3")):
        return "AVX2"
    if "+dotprod" in present or cpu.startswith("apple-m"):
        return "Arm dot product"
    return "portable"


PATH = choose_path(*cpu_target.target_context.codegen().magic_tuple()[1:])
WORDS = _WORDS_BY_PATH[PATH]  # 32-bit lanes of a register
SHORTS = 2 * WORDS


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: Value) -> Value:
    """Call an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: ir.IRBuilder, first: Value, second: Value, lanes: Sequence[int]) -> Value:
    """The given lanes of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_WORD, len(lanes)), list(lanes)))


def join(builder: ir.IRBuilder, pieces: Sequence[Value]) -> Value:
    """A power of two of vectors as one."""
    while len(pieces) > 1:
        lanes = range(2 * pieces[0].type.count)
        pieces = [shuffle(builder, a, b, lanes) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]


def _registers(builder: ir.IRBuilder, lanes: int, *vectors: Value) -> list[list[Value]]:
    starts = range(0, vectors[0].type.count, lanes)
    return [[shuffle(builder, each, each, range(at, at + lanes)) for each in vectors] for at in starts]


def _dot_register(builder: ir.IRBuilder, path: str, sums: Value, cells: Value, weights: Value) -> Value:
    words = sums.type.count
    cells, weights = (builder.bitcast(each, ir.VectorType(_BYTE, 4 * words)) for each in (cells, weights))
    if path.endswith("VNNI"):
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * words}", sums.type, sums, cells, weights)
    if path == "Arm dot product":
        return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, cells, weights)
    if path == "AVX2":  # with 7-bit features, the 16-bit sums of pairs cannot saturate
        shorts = ir.VectorType(_SHORT, 16)
        pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, cells, weights)
        return builder.add(sums, call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, shorts([1] * 16)))
    wide = ir.VectorType(_WORD, 4 * words)
    products = builder.mul(builder.sext(cells, wide), builder.sext(weights, wide))
    for byte in range(4):
        sums = builder.add(sums, shuffle(builder, products, products, range(byte, 4 * words, 4)))
    return sums


def dot(builder: ir.IRBuilder, sums: Value, cells: Value, weights: Value, path: str = PATH) -> Value:
    """In each 32-bit lane: sums + the dot product of four 7-bit features and four signed 8-bit weights."""
    registers = _registers(builder, _WORDS_BY_PATH[path], sums, cells, weights)
    return join(builder, [_dot_register(builder, path, *each) for each in registers])


def multiply_fraction(builder: ir.IRBuilder, values: Value, fractions: Value, path: str = PATH) -> Value:
    """In each 16-bit lane: (value · fraction + 2¹⁴) >> 15. No value may be −2¹⁵."""
    if path == "portable":
        wide = ir.VectorType(_WORD, values.type.count)
        product = builder.mul(builder.sext(values, wide), builder.sext(fractions, wide))
        half, shift = (wide([constant] * wide.count) for constant in (1 << 14, 15))
        return builder.trunc(builder.ashr(builder.add(product, half), shift), values.type)
    shorts = 2 * _WORDS_BY_PATH[path]
    names = {32: "x86.avx512.pmul.hr.sw.512", 16: "x86.avx2.pmul.hr.sw", 8: "aarch64.neon.sqrdmulh.v8i16"}
    registers = _registers(builder, shorts, values, fractions)
    return join(builder, [call(builder, f"llvm.{names[shorts]}", a.type, a, b) for a, b in registers])
