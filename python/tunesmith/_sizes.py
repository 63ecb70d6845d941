"""From the shapes that a session has been given to the sizes that it should be tuned for."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from ._ports import Shapes
from ._program import Options

# Each is a variant of every kernel, and takes its share of the trials.
_MOST_SIZES = 4


def sizes_to_tune(
    signature: Mapping[str, Any],
    declared: Mapping[str, list[str]],
    runs: Mapping[Shapes, int],
    given: Options,
) -> Options:
    """What is open stays open. With no `runs`, it is at the sizes that it is made fast for now.

    `declared` has the model's names for each input's dimensions. Only a name takes a list of sizes,
    so with an open dimension that has none, or `given` shapes, all get ranges.
    """
    ports = signature["inputs"]
    # By a dimension's name, or else by its place.
    counts: dict[object, Counter[int]] = defaultdict(Counter)
    layouts: dict[str, list[object]] = {}
    for index, port in enumerate(ports):
        names = port.get("dimensions", [None] * len(port["shape"]))
        layout = layouts[port["name"]] = [name or (index, axis) for axis, name in enumerate(names)]
        seen = [(shapes[index], count) for shapes, count in runs.items()]
        for shape, count in seen or [(shape, 1) for shape in port.get("sample_shapes", [])]:
            for key, size, fixed in zip(layout, shape, port["shape"], strict=True):
                if fixed is None:
                    counts[key][size] += count
    typical = {key: _typical(sizes) for key, sizes in counts.items()}

    if given.get("shapes") or not all(isinstance(key, str) for key in typical):
        shapes = {
            port["name"]: [
                _range(typical[key]) if fixed is None else fixed
                for key, fixed in zip(layouts[port["name"]], port["shape"], strict=True)
            ]
            for port in ports
        }
        return {"shapes": shapes, "dims": None}
    dims: dict[str, int | str] = {
        name: fixed
        for port in ports
        for name, fixed in zip(declared[port["name"]], port["shape"], strict=True)
        if name and fixed is not None
    }
    for key, sizes in typical.items():
        if key not in signature.get("derived", []):
            dims[str(key)] = ",".join(map(str, sizes)) if len(sizes) > 1 else _range(sizes)
    return {"shapes": None, "dims": {**(given.get("dims") or {}), **dims}}


def _typical(counts: Counter[int]) -> list[int]:
    """All of a few. Of more, the middle one of each equal share of the runs."""
    sizes = sorted(counts)
    if len(sizes) <= _MOST_SIZES:
        return sizes
    totals = list(accumulate(counts[size] for size in sizes))
    middles = [(share + 0.5) / _MOST_SIZES * totals[-1] for share in range(_MOST_SIZES)]
    return sorted({sizes[bisect_left(totals, middle)] for middle in middles})


def _range(sizes: list[int]) -> str:
    return f"{sizes[0]}..{sizes[-1]}"
