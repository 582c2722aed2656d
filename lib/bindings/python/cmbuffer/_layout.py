"""Where elements lie in a buffer: shapes, strides and slices, and the regions that they make."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from types import EllipsisType
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from cmbuffer._core import Region

Order: TypeAlias = Literal["C", "F"]
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
_Pick: TypeAlias = SupportsIndex | slice | EllipsisType | None
Key: TypeAlias = _Pick | tuple[_Pick, ...]

_MOST_DIMENSIONS = 64
_MOST_BYTES = 1 << 48


def as_shape(shape: Any) -> Shape:
    extents = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if any(extent < 0 for extent in extents):
        raise ValueError(f"the shape {extents} has a negative extent")
    if len(extents) > _MOST_DIMENSIONS:
        raise ValueError(f"{len(extents)} dimensions are more than {_MOST_DIMENSIONS}")
    return extents


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    made = np.dtype(dtype)
    if made.hasobject or made.subdtype or made.itemsize == 0:
        raise TypeError(f"the dtype {made} is not one element of plain bytes")
    return made


def as_order(order: Order) -> Order:
    if order not in ("C", "F"):
        raise ValueError(f"the order is {order!r}, not 'C' or 'F'")
    return order


def bytes_in(shape: Shape, itemsize: int) -> int:
    if math.prod(extent or 1 for extent in shape) * itemsize > _MOST_BYTES:
        raise ValueError(f"the shape {shape} is beyond the limit of 256 TiB")
    return math.prod(shape) * itemsize


def slowest_first(axes: Shape, order: Order) -> Shape:
    """Applied twice, this changes nothing."""
    return axes if order == "C" else axes[::-1]


class Layout(NamedTuple):
    """Strides are bytes, never negative, and fall along the axes in the given order."""

    shape: Shape
    strides: Shape
    offset: int
    itemsize: int
    order: Order

    @staticmethod
    def dense(shape: Shape, itemsize: int, order: Order) -> Layout:
        strides: Shape = ()
        stride = itemsize
        for extent in reversed(slowest_first(shape, order)):
            strides = (stride, *strides)
            stride *= extent or 1
        return Layout(shape, slowest_first(strides, order), 0, itemsize, order)

    def __call__(self, key: Key) -> Layout:
        """NumPy's basic indexing, without negative steps."""
        picks = key if isinstance(key, tuple) else (key,)
        unnamed = len(self.shape) - sum(pick is not None and pick is not ... for pick in picks)
        ellipses = sum(pick is ... for pick in picks)
        if unnamed < 0 or ellipses > 1:
            raise IndexError(f"too many indices for the shape {self.shape}")
        axes = iter(zip(self.shape, self.strides, strict=True))
        kept: list[tuple[int, int]] = []
        offset = self.offset
        for pick in picks if ellipses else (*picks, ...):
            if pick is ...:
                kept += [next(axes) for _ in range(unnamed)]
            elif pick is None:
                kept.append((1, self.itemsize))
            else:
                extent, stride = next(axes)
                picked = _resolve(pick, extent)
                offset += picked.start * stride if picked else 0
                if isinstance(pick, slice):
                    kept.append((len(picked), stride * (picked.step if len(picked) > 1 else 1)))
        shape, strides = tuple(axis[0] for axis in kept), tuple(axis[1] for axis in kept)
        return Layout(shape, strides, 0 if 0 in shape else offset, self.itemsize, self.order)

    def runs(self) -> tuple[int, list[tuple[int, int]]]:
        """The bytes that lie together, and how they repeat: (count, pitch), fastest first."""
        if 0 in self.shape:
            return 0, []
        levels = [(self.itemsize, 1)]
        axes = list(zip(self.shape, self.strides, strict=True))
        for extent, stride in reversed(axes) if self.order == "C" else axes:
            count, pitch = levels[-1]
            if stride == count * pitch:
                levels[-1] = (count * extent, pitch)
            elif extent > 1:
                levels.append((extent, stride))
        return levels[0][0], levels[1:]

    def bounds(self) -> Region:
        width, repeats = self.runs()
        return Region.box(self.offset, width + sum((n - 1) * pitch for n, pitch in repeats))

    def region(self) -> Region:
        """The elements in the order of memory. What is more than a box becomes a list of runs."""
        width, repeats = self.runs()
        if len(repeats) <= 2:
            return Region.box(self.offset, width, *(number for pair in repeats for number in pair))
        unit = math.gcd(*(pitch for _, pitch in repeats))
        starts = np.zeros((), np.int64)
        for count, pitch in reversed(repeats):
            starts = np.add.outer(starts, np.arange(count) * (pitch // unit))
        return Region.listed(self.offset, width, unit, starts.tobytes(), 8, starts.size)


def _resolve(pick: SupportsIndex | slice, extent: int) -> range:
    if isinstance(pick, slice):
        picked = range(extent)[pick]
        if picked.step < 0:
            raise ValueError(f"{pick} has a negative step; use a list of indices")
        return picked
    if isinstance(pick, bool | np.bool_) or np.ndim(pick) or not hasattr(pick, "__index__"):  # type: ignore[arg-type]
        raise IndexError(f"{pick!r} is not an integer, a slice, ... or None")
    index = operator.index(pick)
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is outside an axis of {extent}")
    return range(index % extent, index % extent + 1)
