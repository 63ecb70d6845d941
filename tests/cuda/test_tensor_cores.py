"""The interpreter's mma, ldmatrix and cp.async.

Fragments are laid out by the package tensor-layouts, which has CUTLASS's tables.
"""

import numpy as np
import pytest
from kernels import DriverError, count, run_kernel
from ml_dtypes import bfloat16
from tensor_layouts import atoms_nv, size

FACTORS = {"f16": np.float16, "bf16": bfloat16, "tf32": np.float32, "s8": np.int8, "u8": np.uint8}
HALVES = atoms_nv.SM80_16x8x16_F32F16F16F32_TN


def table(layout):
    """For each lane, where its values are in a matrix that is stored column after column."""
    return np.array(
        [[layout(lane, value) for value in range(size(layout) // 32)] for lane in range(32)]
    )


def fragments(matrix, layout):
    return matrix.ravel(order="F")[table(layout)]


def registers(first, number):
    return "{" + ", ".join(f"%{first + index}" for index in range(number)) + "}"


def multiply(atom, a, b, c, instruction=None):
    """Returns the fragments of a @ b.T + c."""
    a, b = fragments(a, atom.a_layout).view(np.uint32), fragments(b, atom.b_layout).view(np.uint32)
    c = fragments(c, atom.c_layout)
    na, nb, nc = a.shape[1], b.shape[1], c.shape[1]

    def bound(name, number, constraint):
        return ", ".join(f'"{constraint}"({name}[THREAD * {number} + {i}])' for i in range(number))

    sums = registers(0, nc)
    operands = f"{sums}, {registers(nc, na)}, {registers(nc + na, nb)}, {sums}"
    body = f"""asm("{instruction or atom.ptx} {operands};"
        : {bound("c", nc, "+f" if c.dtype == np.float32 else "+r")}
        : {bound("a", na, "r")}, {bound("b", nb, "r")});"""
    return run_kernel(body, c=c, a=a, b=b)


@pytest.mark.parametrize(
    ("name", "a_type", "b_type"),
    [
        ("SM75_16x8x8_F32F16F16F32_TN", "f16", "f16"),
        ("SM80_16x8x16_F32F16F16F32_TN", "f16", "f16"),
        ("SM80_16x8x8_F32BF16BF16F32_TN", "bf16", "bf16"),
        ("SM80_16x8x16_F32BF16BF16F32_TN", "bf16", "bf16"),
        ("SM80_16x8x4_F32TF32TF32F32_TN", "tf32", "tf32"),
        ("SM80_16x8x8_F32TF32TF32F32_TN", "tf32", "tf32"),
        ("SM75_8x8x16_S32S8S8S32_TN", "u8", "s8"),
        ("SM80_16x8x16_S32S8S8S32_TN", "s8", "s8"),
        *(("SM80_16x8x32_S32S8S8S32_TN", a, b) for a in ("u8", "s8") for b in ("u8", "s8")),
    ],
)
def test_mma_has_cutlasss_layouts(name, a_type, b_type):
    atom = getattr(atoms_nv, name)
    m, n, k = atom.shape_mnk
    random = np.random.default_rng(0)
    a = random.integers(-128, 128, (m, k)).astype(FACTORS[a_type])
    b = random.integers(-128, 128, (n, k)).astype(FACTORS[b_type])
    c = random.integers(-999, 999, (m, n)).astype(np.int32 if "S32" in name else np.float32)
    before = count("mma")
    result = multiply(atom, a, b, c, atom.ptx.replace("s8.s8", f"{a_type}.{b_type}"))
    expected = a.astype(np.float64) @ b.astype(np.float64).T + c
    np.testing.assert_array_equal(result, fragments(expected, atom.c_layout))
    assert count("mma") == before + 1


@pytest.mark.parametrize("sign", [1, -1])
def test_mma_drops_the_bits_that_tensor_cores_drop(sign):
    atom = atoms_nv.SM80_16x8x8_F32TF32TF32F32_TN
    identity, zeros = np.eye(8, dtype=np.float32), np.zeros((16, 8), np.float32)
    almost_next = np.full((16, 8), sign * (1 + 2**-10 - 2**-23), np.float32)
    assert (multiply(atom, almost_next, identity, zeros) == sign).all()
    most_of_a_unit = zeros + sign * 0.75 * 2**-23
    assert (multiply(atom, most_of_a_unit, identity, zeros + sign) == sign).all()
    # Each term is cut before they are added.
    assert (multiply(atom, most_of_a_unit / 2, identity * 0 + 1, zeros + sign) == sign).all()


@pytest.mark.parametrize(
    "name", ["U32x1_LDSM_N", "U32x2_LDSM_N", "U32x4_LDSM_N", "U16x2_LDSM_T", "U16x4_LDSM_T",
             "U16x8_LDSM_T"]
)  # fmt: skip
def test_ldmatrix_has_cutlasss_layouts(name):
    atom = getattr(atoms_nv, f"SM75_{name}")
    rows = table(atom.src_layout_bits)[:, 0] // 128
    wanted = table(atom.dst_layout_bits)[:, ::16] // 16
    number = wanted.shape[1] // 2
    # The rows are scattered, as each lane gives its own address.
    places = np.random.default_rng(0).permutation(32).astype(np.uint32)
    memory = np.empty((32, 8), np.uint16)
    memory[places] = np.arange(256).reshape(32, 8)
    body = f"""
        for (int i = 0; i < 4; ++i) shared[THREAD * 4 + i] = memory[THREAD * 4 + i];
        __syncwarp();
        asm volatile("{atom.ptx} {registers(0, number)}, [%{number}];"
            : {", ".join(f'"=r"(out[THREAD * {number} + {i}])' for i in range(number))}
            : PLACE(shared + rows[THREAD] * 4) : "memory");"""
    out = np.zeros((32, number), np.uint32)
    result = run_kernel(body, out=out, memory=memory.view(np.uint32), rows=places[rows])
    np.testing.assert_array_equal(result.view(np.uint16), wanted)


# A 16 x 16 matrix times the transpose of an 8 x 16 one, from global memory to the tensor cores.
PRODUCT = """
    unsigned a[4], b[2];
    float* c = out + THREAD * 4;
    for (int chunk = THREAD; chunk < 48; chunk += 32) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                   :: PLACE(shared + chunk * 4), "l"(both + chunk * 4) : "memory");
    }
    asm volatile("cp.async.commit_group;");
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    __syncthreads();
    const int row = THREAD % 16;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : PLACE(shared + row * 8 + THREAD / 16 * 4) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(b[0]), "=r"(b[1])
                 : PLACE(shared + 128 + THREAD % 8 * 8 + THREAD / 8 * 4) : "memory");
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
                 "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
"""


def wrong_rows(body):
    both = np.random.default_rng(0).integers(1, 99, (24, 16)).astype(np.float16)
    expected = both[:16].astype(np.float32) @ both[16:].astype(np.float32).T
    result = run_kernel(body, out=np.zeros((32, 4), np.float32), both=both.view(np.uint32))
    return set(table(HALVES.c_layout)[result != fragments(expected, HALVES.c_layout)] % 16)


@pytest.mark.parametrize(
    ("right", "planted", "rows"),
    [
        ("", "", []),
        ("row = THREAD % 16", "row = THREAD == 21 ? 6 : THREAD % 16", [5]),
        ('"r"(a[1]), "r"(a[2])', '"r"(THREAD == 9 ? a[2] : a[1]), "r"(a[2])', [10]),
        ("cp.async.wait_group 0;", "", range(16)),
        ("cp.async.wait_group 0;", "cp.async.wait_group 1;", range(16)),
        ("cp.async.commit_group;", "", range(16)),
        ("__syncthreads();", "", range(16)),
    ],
    ids=["none", "address", "register", "no wait", "short wait", "no commit", "no barrier"],
)
def test_a_planted_fault_spoils_just_what_depends_on_it(right, planted, rows):
    assert wrong_rows(PRODUCT.replace(right, planted)) == set(rows)


def test_a_lane_may_not_miss_an_mma(capfd):
    mma = 'asm volatile("mma'
    with pytest.raises(DriverError, match="719"):
        wrong_rows(PRODUCT.replace(mma, f"if (THREAD != 3) {mma}"))
    assert "in thread 3 of block 0 of kernel: mma.sync" in capfd.readouterr().err


def copy(size, source, source_bytes=""):
    return f"""asm volatile("cp.async.ca.shared.global [%0], [%1], {size}, %2;"
        :: PLACE(mine), "l"({source}), "r"((unsigned)({source_bytes or size})) : "memory");"""


@pytest.mark.parametrize("size", [4, 8, 16])
def test_a_copy_reads_only_its_source_size_and_fills_the_rest(size):
    body = f"""
        unsigned char* mine = (unsigned char*)shared + THREAD * {size};
        const int bytes = THREAD % {size + 1};
        {copy(size, "bytes == 0 ? nullptr : in", "bytes")}
        asm volatile("cp.async.wait_all;" ::: "memory");
        for (int i = 0; i < {size}; ++i) out[THREAD * {size} + i] = mine[i];"""
    source = np.arange(1, size + 1, dtype=np.uint8)
    result = run_kernel(body, out=np.ones((32, size), np.uint8), **{"in": source})
    kept = np.arange(size) < np.arange(32)[:, None] % (size + 1)
    np.testing.assert_array_equal(result, source * kept)


def test_copies_arrive_group_by_group_and_spoil_their_place_until_then():
    body = f"""
        for (int group = 0; group < 3; ++group) {{
          unsigned* mine = shared + THREAD * 3 + group;
          *mine = 0;
          {copy(4, "seven")}
          asm volatile("cp.async.commit_group;");
        }}
        asm volatile("cp.async.wait_group 1;" ::: "memory");
        for (int i = THREAD * 3; i < THREAD * 3 + 3; ++i) out[i] = shared[i];"""
    result = run_kernel(body, out=np.zeros((32, 3), np.int32), seven=np.int32([7]))
    assert (result == [7, 7, -1]).all()


LOAD_TILES = """asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
    : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3]) : PLACE(mine));"""


@pytest.mark.parametrize(
    ("access", "word", "conflicts"),
    [
        ("*out = *mine;", "THREAD", 0),
        ("*out = *mine;", "THREAD / 4", 0),
        ("*out = *mine;", "THREAD * 2", 1),
        ("*mine = 1;", "THREAD * 32", 31),
        ("*mine = 1;", "THREAD * 33", 0),
        ("*(uint4*)out = *(uint4*)mine;", "THREAD * 4", 0),
        (copy(16, "out"), "THREAD * 8", 4),
        (LOAD_TILES, "THREAD * 32", 28),
        (LOAD_TILES, "THREAD * 32 + THREAD % 8 * 4", 0),
    ],
    ids=range(9),
)
def test_bank_conflicts_are_counted(access, word, conflicts):
    before = count("bank conflicts")
    run_kernel(f"unsigned* mine = shared + {word}; {access}", out=np.zeros(4, np.uint32))
    assert count("bank conflicts") - before == conflicts
