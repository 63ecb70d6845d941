"""The interpreter's checks, and its ordinary instructions against NumPy and Python."""

import math

import numpy as np
import pytest
from kernels import DriverError, ptx_of, run_kernel, run_ptx, source_of
from ml_dtypes import bfloat16

COUNT = 1024
TYPES = {f"{kind}{8 * size}": f"{code}{size}" for size in (1, 2, 4, 8)
         for kind, code in ("bu", "uu", "si")}  # fmt: skip
TYPES |= {"f16": np.float16, "bf16": bfloat16, "f32": np.float32, "f64": np.float64}
LANES = np.arange(32, dtype=np.int32)


def elementwise(statement, result_type, *operands, sm=90):
    """The statement sets y from x0, x1 and so on."""
    arrays = {f"in{index}": operand for index, operand in enumerate(operands)}
    loads = "".join(f"auto x{index} = in{index}[i];" for index in range(len(operands)))
    body = f"const int i = blockIdx.x * 32 + THREAD; auto& y = out[i]; {loads} {statement};"
    out = np.zeros(COUNT, result_type)
    return run_kernel(body, blocks=COUNT // 32, sm=sm, out=out, **arrays)


def execute(instruction, result_type, *operands):
    def constraint(dtype):
        floats = {"float32": "f", "float64": "d"}
        return floats.get(np.dtype(dtype).name, {2: "h", 4: "r", 8: "l"}[np.dtype(dtype).itemsize])

    names = ", ".join(f"%{index}" for index in range(len(operands) + 1))
    sources = ", ".join(f'"{constraint(x.dtype)}"(x{index})' for index, x in enumerate(operands))
    text = instruction.format(names) if "{}" in instruction else f"{instruction} {names}"
    statement = f'asm("{text};" : "={constraint(result_type)}"(y) : {sources})'
    return elementwise(statement, result_type, *operands)


def integers(name, seed):
    """Of every magnitude, and often at a limit. "n" is a count of bits, which may be too large."""
    random = np.random.default_rng(seed)
    if name == "n":
        return random.integers(0, 70, COUNT, np.uint32)
    limits = np.iinfo(TYPES[name])
    values = random.integers(limits.min, limits.max, COUNT, TYPES[name], endpoint=True)
    values >>= (random.integers(-limits.bits, limits.bits, COUNT).clip(0)).astype(values.dtype)
    special = random.choice(np.array([limits.min, limits.max, 0, 1], values.dtype), COUNT)
    return np.where(random.random(COUNT) < 0.2, special, values)


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def permute(a, b, selectors):
    def byte(selector):
        value = (b << 32 | a) >> 8 * (selector & 7) & 255
        return 255 * (value >> 7) if selector & 8 else value

    return sum(byte(selectors >> 4 * place) << 8 * place for place in range(4))


def insert(field, into, start, length):
    mask = (1 << length) - 1 << start
    return into & ~mask | field << start & mask


INTEGER_CASES = {
    "sub.s16": ("s16 s16 s16", lambda a, b: a - b),
    "mul.hi.s16": ("s16 s16 s16", lambda a, b: a * b >> 16),
    "mul.hi.s64": ("s64 s64 s64", lambda a, b: a * b >> 64),
    "mul.hi.u64": ("u64 u64 u64", lambda a, b: a * b >> 64),
    "mul.wide.u16": ("u32 u16 u16", lambda a, b: a * b),
    "mad.wide.s32": ("s64 s32 s32 s64", lambda a, b, c: a * b + c),
    "mad.hi.u32": ("u32 u32 u32 u32", lambda a, b, c: (a * b >> 32) + c),
    "div.s64": ("s64 s64 s64", lambda a, b: quotient(a, b) if b else -1),
    "rem.s32": ("s32 s32 s32", lambda a, b: a - b * quotient(a, b) if b else -1),
    "abs.s16": ("s16 s16", abs),
    "min.u16": ("u16 u16 u16", min),
    "max.s64": ("s64 s64 s64", max),
    "shl.b16": ("u16 u16 n", lambda a, n: a << n),
    "shr.s16": ("s16 s16 n", lambda a, n: a >> n),
    "shr.u32": ("u32 u32 n", lambda a, n: a >> n),
    "shr.s64": ("s64 s64 n", lambda a, n: a >> n),
    "shf.l.wrap.b32": ("u32 u32 u32 n", lambda a, b, n: (b << 32 | a) << n % 32 >> 32),
    "shf.r.clamp.b32": ("u32 u32 u32 n", lambda a, b, n: (b << 32 | a) >> min(n, 32)),
    "bfe.u64": ("u64 u64 n n", lambda a, start, n: (a >> start) % (1 << n)),
    "bfe.s32": ("s32 s32 n n", lambda a, start, n: signed(a >> start, n) if n else 0),
    "bfi.b32": ("u32 u32 u32 n n", insert),
    "prmt.b32": ("u32 u32 u32 u32", permute),
    "lop3.b32 {}, 0xEA": ("u32 u32 u32 u32", lambda a, b, c: a & b | c),
    "popc.b64": ("u32 u64", int.bit_count),
    "clz.b32": ("u32 u32", lambda a: 32 - a.bit_length()),
    "dp4a.u32.s32": (
        "s32 u32 u32 s32",
        lambda a, b, c: c + sum((a >> i & 255) * signed(b >> i, 8) for i in (0, 8, 16, 24)),
    ),
    "dp2a.hi.s32.u32": (
        "s32 u32 u32 s32",
        lambda a, b, c: c + signed(a, 16) * (b >> 16 & 255) + signed(a >> 16, 16) * (b >> 24),
    ),
    "cvt.s64.s8": ("s64 u32", lambda a: signed(a, 8)),
    "cvt.u64.s16": ("u64 s16", lambda a: a),
    "cvt.s16.u64": ("s32 u64", lambda a: signed(a, 16)),
    "cvt.sat.u8.s32": ("u32 s32", lambda a: min(max(a, 0), 255)),
    "cvt.sat.s32.u64": ("s32 u64", lambda a: min(a, 2**31 - 1)),
    "set.le.u32.s16": ("s32 s16 s16", lambda a, b: -(a <= b)),
}


@pytest.mark.parametrize("instruction", INTEGER_CASES)
def test_integer_instructions(instruction):
    types, function = INTEGER_CASES[instruction]
    result_type, *operand_types = types.split()
    operands = [integers(name, seed) for seed, name in enumerate(operand_types)]
    exact = map(function, *(operand.tolist() for operand in operands))
    expected = np.array([value % 2**64 for value in exact], np.uint64).astype(TYPES[result_type])
    np.testing.assert_array_equal(execute(instruction, TYPES[result_type], *operands), expected)


def floats(dtype, least, most, seed=0):
    """Between those powers of two. Many have so few bits that they are ties for a narrower type."""
    random = np.random.default_rng(seed)
    scale = 2.0 ** random.choice([1, 8, 11, 24, 50], COUNT)
    fractions = 1 + np.round(random.random(COUNT) * scale) / scale
    values = fractions * 2.0 ** random.integers(least, most, COUNT) * random.choice([-1, 1], COUNT)
    values[:5] = [0, -0.0, np.inf, -np.inf, np.nan]
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def rounded(exact, dtype, mode):
    """Chooses between the two neighbours of each value. The type's limit lies at a power of two."""
    bits = f"u{np.dtype(dtype).itemsize}"
    with np.errstate(over="ignore", invalid="ignore"):
        magnitude = np.abs(exact)
        near = magnitude.astype(dtype)
        low = near.view(bits) - (near.astype(np.float64) > magnitude).astype(bits)
        below, above = (each.view(dtype).astype(np.float64) for each in (low, low + 1))
        gap = np.where(np.isinf(above), below - (low - 1).view(dtype).astype(float), above - below)
        past = magnitude - below
        nearest = (past > gap / 2) | (past == gap / 2) & (low % 2 == 1)
        up = {"rn": nearest, "rz": False, "rm": exact < 0, "rp": exact > 0}[mode] & (past > 0)
        return np.copysign(np.where(up, above, below), exact)


def assert_same(actual, expected):
    actual = actual.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
@pytest.mark.parametrize(
    ("to", "source", "reach"),
    [("f16", "f32", 28), ("f16", "f64", 28), ("bf16", "f32", 140), ("f32", "f64", 155)],
)
def test_floats_are_narrowed_in_each_mode(to, source, reach, mode):
    x = floats(TYPES[source], -reach, reach)
    actual = execute(f"cvt.{mode}.{to}.{source}", TYPES[to], x)
    assert_same(actual, rounded(x.astype(np.float64), TYPES[to], mode))


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
def test_arithmetic_rounds_in_each_mode(mode):
    a, b = floats(np.float32, -70, 70), floats(np.float32, -70, 70, seed=1)
    assert_same(
        execute(f"mul.{mode}.f32", np.float32, a, b), rounded(a * b.astype(float), "f", mode)
    )
    whole = integers("s32", 0)
    assert_same(execute(f"cvt.{mode}.f32.s32", np.float32, whole), rounded(whole * 1.0, "f", mode))


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_halves_are_paired_and_widened(name):
    a, b = floats(np.float32, -26, 17), floats(np.float32, -26, 17, seed=1)
    low, high = execute(f"cvt.rn.{name}x2.f32", np.uint32, a, b).view(TYPES[name]).reshape(-1, 2).T
    assert_same(high, rounded(a.astype(float), TYPES[name], "rn"))
    assert_same(
        execute(f"cvt.f32.{name}", np.float32, low), rounded(b.astype(float), low.dtype, "rn")
    )


def test_tf32_rounds_ties_away_from_zero():
    x = floats(np.float32, -9, 9)
    fraction, exponent = np.frexp(x.astype(float))
    expected = np.copysign(np.ldexp(np.floor(abs(fraction) * 2**11 + 0.5), exponent - 11), x)
    assert_same(execute("cvt.rna.tf32.f32", np.uint32, x).view(np.float32), expected)


@pytest.mark.parametrize(
    ("mode", "to", "function"),
    [("rni", "s32", np.rint), ("rzi", "u32", np.trunc), ("rmi", "s16", np.floor),
     ("rpi", "u16", np.ceil)],
)  # fmt: skip
def test_floats_become_integers_within_their_range(mode, to, function):
    x = floats(np.float32, -3, 35)
    limits = np.iinfo(TYPES[to])
    expected = np.nan_to_num(function(x.astype(float)).clip(limits.min, limits.max))
    np.testing.assert_array_equal(execute(f"cvt.{mode}.{to}.f32", TYPES[to], x), expected)


def test_flushing_saturating_and_extremes():
    a, b = floats(np.float32, -135, -120), floats(np.float32, -3, 3, seed=1)[::-1]
    flushed = np.where(abs(a) < 2.0**-126, 0, a)
    np.testing.assert_array_equal(execute("add.ftz.f32", np.float32, a, a), 2 * flushed)
    assert_same(execute("cvt.sat.f32.f32", np.float32, b), np.nan_to_num(b.clip(0, 1)) + 0)
    np.testing.assert_array_equal(execute("min.f32", np.float32, a, b), np.fmin(a, b))
    np.testing.assert_array_equal(execute("set.geu.f32.f32", np.float32, a, b), ~(a < b))


# From sm_100 on, NVRTC has another back end, and so other habits.
@pytest.mark.parametrize("sm", [90, 100])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_libdevice_is_as_accurate_as_it_should_be(dtype, sm):
    x = floats(dtype, -12, 6)
    functions = {
        "exp(x0)": np.exp,
        "log(x0)": np.log,
        "tanh(x0)": np.tanh,
        "erf(x0)": np.vectorize(math.erf),
        "pow((decltype(x0))3, x0)": lambda x: 3**x,
    }
    if dtype == np.float32:
        functions["sin(x0 * 0x1p40f)"] = lambda x: np.sin(x * 2**40)  # With a table.
    for call, function in functions.items():
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.float64))
        actual = elementwise(f"y = {call}", dtype, x, sm=sm)
        np.testing.assert_allclose(actual, expected, 4 * np.finfo(dtype).eps, err_msg=call)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("__shfl_xor_sync(~0u, THREAD, 5)", LANES ^ 5),
        ("__shfl_sync(~0u, THREAD, 11, 8)", LANES // 8 * 8 + 3),
        ("__shfl_up_sync(~0u, THREAD, 3, 16)", np.where(LANES % 16 < 3, LANES, LANES - 3)),
        ("__shfl_down_sync(~0u, THREAD, 3)", np.where(LANES > 28, LANES, LANES + 3)),
        ("__ballot_sync(~0u, THREAD % 8 == 1)", 0x02020202),
        ("__all_sync(~0u, THREAD) + 2 * __any_sync(~0u, THREAD)", 2),
        ("__syncthreads_count(THREAD < 9) + __syncthreads_and(THREAD < 32)", 10),
        ("atomicInc(out + 32, 9)", LANES % 10),
        ("atomicCAS(out + 32, THREAD, THREAD + 2)", (LANES + 1) // 2 * 2),
        ("atomicMin((int*)out + 32, -(int)THREAD)", -(LANES - 1).clip(0)),
    ],
    ids=range(10),
)
def test_lanes_work_together(value, expected):
    result = run_kernel(f"out[THREAD] = {value};", out=np.zeros(33, np.int32))
    np.testing.assert_array_equal(result[:32], expected)


# The odd lanes count to their own number, in blocks that stand after the shuffle they return to.
ROUNDABOUT = """.version 8.0 .target sm_80 .address_size 64
.entry kernel(.param .u64 out) {
  .reg .b32 %r<4>; .reg .b64 %a; .reg .pred %p;
  ld.param.u64 %a, [out]; mov.u32 %r0, %tid.x; mov.u32 %r1, 0;
  and.b32 %r2, %r0, 1; setp.eq.u32 %p, %r2, 0; @!%p bra AWAY;
BACK:
  shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1; @%p add.u32 %r1, %r1, 100;
  mad.wide.u32 %a, %r0, 4, %a; st.global.u32 [%a], %r1; ret;
AWAY:
  { .reg .pred %p; add.u32 %r1, %r1, 1; setp.lt.u32 %p, %r1, %r0; @%p bra AWAY; }
  bra BACK;
}"""


def test_lanes_that_part_meet_again():
    (result,) = run_ptx(ROUNDABOUT, [LANES], 32)
    np.testing.assert_array_equal(result, np.where(LANES % 2, 0, LANES + 101))


def test_a_register_holds_poison_until_it_is_written():
    (result,) = run_ptx(ROUNDABOUT.replace("mov.u32 %r1, 0;", ""), [LANES], 32)
    assert (result[1::2] == -1).all()


@pytest.mark.parametrize(
    ("between", "lane", "seen"),
    [("", 0, True), ("", 1, False), ("__syncwarp();", 1, True), ("__syncwarp();", 32, False),
     ("__syncthreads();", 32, True)],
)  # fmt: skip
def test_a_write_to_shared_memory_is_seen_only_after_a_barrier(between, lane, seen):
    body = f"""volatile unsigned* memory = shared;
        memory[THREAD] = 7; {between} out[THREAD] = memory[THREAD ^ {lane}];"""
    assert (run_kernel(body, 64, out=np.zeros(64, np.int32)) == (7 if seen else -1)).all()


def test_the_read_only_cache_does_not_see_the_launchs_writes():
    body = """out[0] = 7; __syncthreads();
        asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(out[1]) : "l"(out) : "memory");"""
    assert run_kernel(body, out=np.zeros(2, np.int32)).tolist() == [7, -1]


@pytest.mark.parametrize(("launches", "last"), [(1, 191), (2, 0)])
def test_threads_and_blocks_run_forwards_and_backwards_in_turn(launches, last):
    body = "*out = blockIdx.x * 64 + THREAD;"
    assert run_kernel(body, 64, 3, launches, out=np.int32([-1])) == last


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("out[THREAD + 1] = 0;", 700),
        ("if (THREAD == 7) *out = shared[2048 + *out];", 700),
        ("unsigned own[8]; for (int i = 0; i < 8; ++i) own[i] = out[i]; *out = own[THREAD];", 700),
        ("*(uint2*)(out + 1) = {};", 716),
        ("*out = __shfl_xor_sync(0xffff, THREAD, 1);", 719),
        ("if (THREAD < 16) __syncthreads();", 719),
    ],
    ids=range(6),
)
def test_faults_end_the_launch(body, status):
    with pytest.raises(DriverError, match=str(status)):
        run_kernel(body, out=LANES)


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("cvt.rn.bf16", "twiddle.bf16", "unknown instruction in: twiddle.bf16.f32 %"),
        ("cvt.rn.bf16", "cvt.rn.oddly.bf16", "unknown instruction in: cvt.rn.oddly.bf16.f32 %"),
        ("sm_80", "sm_75", "needs sm_80 in: cvt.rn.bf16.f32 %"),
    ],
)
def test_what_cannot_be_run_is_not_loaded(right, wrong, complaint, capfd):
    body = 'asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(*out) : "f"(1.0f));'
    ptx = ptx_of(source_of(body, {"out": np.zeros(1, bfloat16)}), 80)
    with pytest.raises(DriverError, match="218"):
        run_ptx(ptx.replace(right, wrong), [], 32)
    assert complaint in capfd.readouterr().err
