"""A buffer with a shape, and the filling, reading and writing of its elements."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cmbuffer import _core
from cmbuffer._core import Region
from cmbuffer._layout import Layout, Order, Shape, slowest_first
from cmbuffer._streams import StreamLike, handle_of

if TYPE_CHECKING:
    from cmbuffer._array import Array


class Storage:
    """A buffer and its shape. The slowest axis follows the buffer's size, which C may change."""

    # How often any array's records have changed their shape. Plans look again when this grows.
    reshapes = 0

    def __init__(
        self, buffer: _core.Buffer, shape: Shape, dtype: np.dtype[Any], order: Order
    ) -> None:
        self.buffer, self.dtype, self.order = buffer, dtype, order
        self._last = Layout.dense(shape, dtype.itemsize, order)

    @property
    def record_shape(self) -> Shape | None:
        """All axes but the slowest, slowest first."""
        shape = self._last.shape
        return slowest_first(shape, self.order)[1:] if shape else None

    @property
    def record_size(self) -> int:
        return 0 if (inner := self.record_shape) is None else math.prod(inner) * self.dtype.itemsize

    def layout(self) -> Layout:
        layout, size = self._last, self.buffer.size
        if size != math.prod(layout.shape) * layout.itemsize and self.record_size:
            extents = (size // self.record_size, *(self.record_shape or ()))
            layout = Layout.dense(slowest_first(extents, self.order), layout.itemsize, self.order)
            self._last = layout
        return layout

    def reshape(self, shape: Shape) -> None:
        before = self.record_shape
        self._last = Layout.dense(shape, self.dtype.itemsize, self.order)
        if self.record_shape != before:
            Storage.reshapes += 1


class Elements:
    """Some elements of an array: what can be filled, read, written and copied."""

    _storage: Storage

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    def _region(self) -> Region:
        raise NotImplementedError

    def copy(self, stream: StreamLike = None) -> Array:
        raise NotImplementedError

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._storage.dtype

    @property
    def order(self) -> Order:
        return self._storage.order

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise TypeError("an array of no dimensions has no length")
        return shape[0]

    def __eq__(self, other: object) -> bool:
        """Python's own answer to `x[0] == 1` would be False, whatever the value."""
        kinds = (int, float, complex, str, bytes, list, tuple, Elements)
        if isinstance(other, kinds) and other is not self:
            raise TypeError("a cmbuffer array compares no values; use np.asarray(x) or x.item()")
        return NotImplemented

    __hash__ = object.__hash__

    def fill(self, value: Any, stream: StreamLike = None) -> None:
        """Sets every element to `value`."""
        element = np.zeros((), self.dtype)
        element[()] = value
        if element.nbytes > _core.MAX_PATTERN:
            self._write_host(element, stream)
        elif self.size:
            self._storage.buffer.fill(self._region(), element.tobytes(), handle_of(stream))

    def write(self, values: ArrayLike | Elements, stream: StreamLike = None) -> None:
        """Assigns as NumPy would. Between arrays that are alike, nothing goes through the host."""
        if isinstance(values, Elements):
            if values.shape == self.shape and self._lines_up_with(values):
                source = values._storage.buffer, values._region()
                self._storage.buffer.copy(self._region(), *source, handle_of(stream))
                return
            values = values.read(stream)
        given = np.asarray(values, self.dtype)
        if given.ndim == 0:
            self.fill(given, stream)
        else:
            self._write_host(given, stream)

    def _lines_up_with(self, other: Elements) -> bool:
        """Whether memory order pairs the elements that NumPy would, or one side is flat."""
        is_flat = min(sum(extent > 1 for extent in side.shape) for side in (self, other)) <= 1
        return self.dtype == other.dtype and (self.order == other.order or is_flat)

    def _write_host(self, given: NDArray[Any], stream: StreamLike) -> None:
        shape, region = self.shape, self._region()
        if given.shape != shape or not given.flags["C" if self.order == "C" else "F"]:
            dense = np.empty(shape, self.dtype, self.order)
            dense[...] = given
            given = dense
        if given.size:
            self._storage.buffer.write(region, given.ctypes.data, handle_of(stream))

    def read(self, stream: StreamLike = None) -> NDArray[Any]:
        """A new NumPy array with the elements' values, from wherever they are current."""
        values = np.empty(self.shape, self.dtype, self.order)
        if values.size:
            self._storage.buffer.read(self._region(), values.ctypes.data, handle_of(stream))
        return values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("only `with x.host(...)` gives the memory without a copy")
        return np.asarray(self.read(), dtype)
