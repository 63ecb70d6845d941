"""Keys of the operations that few other models have. `check-keys` rebuilds each one's workload."""

import numpy as np
import pytest
from driver import keys_of, node, random, save_model
from onnx import TensorProto

IMAGE = [1, 2, 6, 6]
HALVES = random(4, 8).astype(np.float16)
RARE = {
    "bitcast(": (node("BitCast", "x", to=TensorProto.INT16), {"x": HALVES}),
    "cube(": (node("Pow", "x n"), {"x": [8]}, {"n": np.float32(3)}),
    "mish(": (node("Mish", "x"), {"x": [8]}),
    "softsign(": (node("Softsign", "x"), {"x": [8]}),
    "not(bool": (node("Not", "x"), {"x": np.ones(8, bool)}),
    "not(u8": (node("BitwiseNot", "x"), {"x": np.ones(8, np.uint8)}),
    "to_sign_of_divisor(": (node("Mod", "x x"), {"x": [8]}),
    "lp_pool(": (
        node("LpPool", "x", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
        {"x": IMAGE},
    ),
    "reduce_l2(": (node("GlobalLpPool", "x"), {"x": IMAGE}),
    "reduce_lp(": (node("GlobalLpPool", "x", p=3), {"x": IMAGE}),
    "eye(; k=1 to=i32)": (node("EyeLike", "x", k=1, dtype=TensorProto.INT32), {"x": ["n", 4]}),
    "concat(f16": (node("Concat", "x x", axis=0), {"x": HALVES}),
    "gather(f16": (node("Gather", "x i"), {"x": HALVES, "i": np.int64(1)}),
    "to=i4": (node("QuantizeLinear", "x s", output_dtype=TensorProto.INT4), {"x": [8], "s": []}),
    "one_hot(": (
        node("OneHot", "i n v"),
        {"i": np.ones(4, np.int64), "v": [2]},
        {"n": np.int64(5)},
    ),
    "col2im(": (node("Col2Im", "x i b"), {"x": [1, 8, 9]}, {"i": [4, 4], "b": [2, 2]}),
    "weave(": (
        node("ConvTranspose", "x w", strides=[2, 2]),
        {"x": IMAGE},
        {"w": random(2, 3, 4, 4)},
    ),
    "circular": (
        node("TensorScatter", "x u i", mode="circular"),
        {"x": [2, 6, 4], "u": [2, 2, 4], "i": np.ones(2, np.int64)},
    ),
    "sample_max(": (
        node("RoiAlign", "x r i", mode="max", sampling_ratio=2),
        {"x": IMAGE, "r": [3, 4], "i": np.zeros(3, np.int64)},
    ),
    "bin_samples(": (
        node("RoiAlign", "x r i"),
        {"x": IMAGE, "r": [3, 4], "i": np.zeros(3, np.int64)},
    ),
    "; linear)": (
        node("DeformConv", "x w o"),
        {"x": IMAGE, "o": [1, 8, 5, 5]},
        {"w": random(3, 2, 2, 2)},
    ),
    "tf_crop_and_resize": (
        node(
            "Resize",
            ["x", "r", "", "s"],
            mode="cubic",
            coordinate_transformation_mode="tf_crop_and_resize",
        ),
        {"x": [6], "r": [2]},
        {"s": [9]},
    ),
    "resize_nearest(": (
        node("Resize", ["x", "r", "", "s"], coordinate_transformation_mode="tf_crop_and_resize"),
        {"x": [6], "r": [2]},
        {"s": [9]},
    ),
}


@pytest.mark.parametrize("part", RARE)
def test_a_rare_operation_has_a_key_that_gives_it_back(part):
    operator, *tensors = RARE[part]
    assert part in "\n".join(keys_of(save_model([operator], *tensors, opset=26)))
