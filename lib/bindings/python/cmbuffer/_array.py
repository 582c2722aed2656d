"""Arrays, their slices, and records picked by a list."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cmbuffer import _core, _runtime, _streams
from cmbuffer._core import Region
from cmbuffer._device import DeviceArray
from cmbuffer._elements import Elements, Storage
from cmbuffer._errors import choose
from cmbuffer._layout import (
    Key,
    Layout,
    Order,
    Shape,
    ShapeLike,
    as_dtype,
    as_order,
    as_shape,
    bytes_in,
    slowest_first,
)
from cmbuffer._streams import StreamLike, handle_of

if TYPE_CHECKING:
    from typing_extensions import CapsuleType

Mode: TypeAlias = Literal["r", "w", "rw"]
Side: TypeAlias = Literal["host", "device"]
State: TypeAlias = Literal["unwritten", "synced", "host newer", "device newer", "mixed"]
Indices: TypeAlias = "Array | NDArray[np.integer[Any] | np.bool_] | Sequence[int]"

_STATES: tuple[State, ...] = ("unwritten", "synced", "host newer", "device newer", "mixed")
_DEVICE_INTENTS = {mode: _core.INTENTS[mode] for mode in ("r", "w", "rw")}


def _flags(**chosen: bool) -> int:
    return sum(_core.FLAGS[name] for name, is_on in chosen.items() if is_on)


def _side(side: Side) -> int:
    return choose("the side", side, _core.SIDES)


class Array(Elements):
    """An array that lives on both the host and a device, or a slice of one.

    Its elements start as zeros. A `stable` array keeps its device address as it grows, up to the
    size of `max_shape` or else of the device. The keywords after that are CM_BUFFER_* flags.
    """

    # A slice's layout, and the shape of its parent's records when it was taken.
    _slice: tuple[Layout, Shape | None] | None = None

    def __init__(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = float,
        *,
        name: str = "",
        order: Order = "C",
        device: int | None = None,
        stable: bool = False,
        max_shape: ShapeLike | None = None,
        lazy_device: bool = False,
        pageable: bool = False,
        write_combined: bool = False,
        single_copy: bool = False,
        resident: bool = False,
    ) -> None:
        extents, element, order = as_shape(shape), as_dtype(dtype), as_order(order)
        flags = _flags(
            lazy_device=lazy_device,
            pageable=pageable,
            write_combined=write_combined,
            single_copy=single_copy,
            resident=resident,
        )
        size = bytes_in(extents, element.itemsize)
        if stable:
            most = 0 if max_shape is None else bytes_in(as_shape(max_shape), element.itemsize) or 1
            buffer = _core.Buffer.create_stable(size, most, name, flags, device)
        elif max_shape is None:
            buffer = _core.Buffer.create(size, name, flags, device)
        else:
            raise ValueError("max_shape is only for an array with stable=True")
        self._storage = Storage(buffer, extents, element, order)

    @staticmethod
    def _on(storage: Storage) -> Array:
        made = Array.__new__(Array)
        made._storage = storage
        return made

    @staticmethod
    def wrap(
        source: Any,
        *,
        name: str = "",
        stream: StreamLike = None,
        device: int | None = None,
        pin: bool = False,
    ) -> Array:
        """Makes the memory of a writable, contiguous array one side of a new Array.

        `source` is kept alive, and is brought up to date when the Array and its slices are gone.
        If it is on a GPU, later uses wait for the work that it has now.
        """
        interface = getattr(source, "__cuda_array_interface__", None)
        if interface is None:
            source = _numpy_view(source)
        elif not _runtime.on_gpu():
            raise BufferError("the simulated device cannot wrap GPU memory")
        side: Side = "host" if interface is None else "device"
        interface = interface or source.__array_interface__
        dtype = source.dtype if isinstance(source.dtype, np.dtype) else interface["typestr"]
        shape, element = as_shape(interface["shape"]), as_dtype(dtype)
        order = _order_of(shape, interface.get("strides"), element.itemsize)
        address, is_read_only = interface["data"]
        # A device access hides this from the interface, for PyTorch's sake.
        if is_read_only or (isinstance(source, DeviceArray) and source._access.readonly):
            raise BufferError("the source is read-only")

        handle, capsule = handle_of(stream), None
        if side == "device" and hasattr(source, "__dlpack__"):
            capsule = source.__dlpack__(stream=handle or 1)
        elif interface.get("stream"):
            handle = interface["stream"]
        size, owner = bytes_in(shape, element.itemsize), (source, capsule)
        buffer = _core.Buffer.wrap(_side(side), address, size, owner, name, _flags(pin=pin), device)
        made = Array._on(Storage(buffer, shape, element, order))
        if side == "device":
            made.mark_modified(side, handle)
        return made

    @staticmethod
    def share(
        buffer: CapsuleType | int,
        dtype: DTypeLike,
        shape: ShapeLike | None = None,
        *,
        order: Order = "C",
    ) -> Array:
        """Takes a reference to an extension's cm_buffer: a capsule of that name, or its address."""
        element, order = as_dtype(dtype), as_order(order)
        if isinstance(buffer, int) and buffer <= 1:
            raise ValueError(f"{buffer} is not the address of a cm_buffer")
        shared = _core.Buffer.share(buffer)
        extents = as_shape(shared.size // element.itemsize if shape is None else shape)
        if bytes_in(extents, element.itemsize) != shared.size:
            raise ValueError(f"the buffer's {shared.size} bytes are not {extents} of {element}")
        return Array._on(Storage(shared, extents, element, order))

    @property
    def capsule(self) -> CapsuleType:
        """The cm_buffer, for a C extension, in a capsule named "cm_buffer" that keeps it alive."""
        return self._whole("be shared").buffer.capsule()

    @property
    def handle(self) -> int:
        """The cm_buffer's address, for Fortran or ctypes. It holds while this array lives."""
        return self._whole("be shared").buffer.handle

    def _whole(self, action: str) -> Storage:
        if self._slice:
            raise ValueError(f"a slice cannot {action}; use its whole array")
        return self._storage

    def _layout(self) -> Layout:
        if not self._slice:
            return self._storage.layout()
        layout, record_shape = self._slice
        if record_shape != self._storage.record_shape:
            raise ValueError("the array has changed its shape since this slice was taken")
        return layout

    def _region(self) -> Region:
        return self._layout().region()

    @property
    def shape(self) -> Shape:
        return self._layout().shape

    @property
    def strides(self) -> Shape:
        """In bytes."""
        return self._layout().strides

    @property
    def name(self) -> str:
        return self._storage.buffer.name

    @property
    def device_id(self) -> int:
        return self._storage.buffer.device

    @property
    def capacity(self) -> int:
        """The number of elements up to which a resize moves no memory."""
        return self._whole("have a capacity").buffer.capacity // self.dtype.itemsize

    @property
    def state(self) -> State:
        """Where the elements, and any between them, are current once queued work has run."""
        return _STATES[self._storage.buffer.state(self._layout().bounds())]

    def counters(self) -> dict[str, int]:
        """As cmbuffer.counters(), for the whole array."""
        return _runtime.counters_of(self._storage.buffer)

    def _open(self, side: Side, intent: int, stream: int) -> tuple[_core.Access, Layout]:
        layout = self._layout()
        repeats = len(layout.runs()[1])
        is_exact = repeats <= (0 if side == "host" else 2)
        if not is_exact and intent == _core.INTENTS["w"]:  # the gaps must be kept
            intent = _core.INTENTS["rw"]
        region = layout.region() if is_exact else layout.bounds()
        return _core.Access(self._storage.buffer, region, _side(side), intent, stream), layout

    @contextmanager
    def host(self, mode: Mode | Literal["snapshot"]) -> Iterator[NDArray[Any]]:
        """Lends the host's copy as a NumPy array, for the length of a `with` block."""
        access, layout = self._open("host", choose("the mode", mode, _core.INTENTS), 0)
        try:
            memory: Any = _core.Loan(access) if access.size else None
            array: NDArray[Any] = np.ndarray(layout.shape, self.dtype, memory, 0, layout.strides)
            try:
                yield array
            finally:
                array.flags.writeable = False
        finally:
            access.close()

    @contextmanager
    def device(self, mode: Mode, stream: StreamLike = None) -> Iterator[DeviceArray]:
        """Lends the device's copy, for work that is queued within a `with` block."""
        intent, handle = choose("the mode", mode, _DEVICE_INTENTS), handle_of(stream)
        device = self.device_id
        owner = _streams.owner_of(handle, device) if isinstance(stream, int | None) else stream
        borrowed = _streams.Stream._borrow(handle, owner, device)
        lent = DeviceArray(*self._open("device", intent, handle), self.dtype, device, borrowed)
        try:
            yield lent
        except (Exception, KeyboardInterrupt):
            if mode == "w":
                lent._close(cancel=True)
                # Some work may have been queued after all, and the sides must not disagree.
                if self.state != "unwritten":
                    self._open("device", _core.INTENTS["rw"], handle)[0].close()
            raise
        finally:
            lent._close()

    @overload
    def __getitem__(self, key: Array | list[int] | NDArray[Any]) -> Records: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: Key) -> Array: ...
    def __getitem__(self, key: Any) -> Elements:
        if isinstance(key, Array | list | range) or (isinstance(key, np.ndarray) and key.ndim):
            if self.order == "F" and self.ndim > 1:
                raise IndexError(
                    "in Fortran order, a list picks along the last axis: use records()"
                )
            return Records(self, key)
        made = Array._on(self._storage)
        made._slice = self._layout()(key), self._storage.record_shape
        return made

    def __setitem__(
        self, key: Key | Array | list[int] | NDArray[Any], values: ArrayLike | Elements
    ) -> None:
        self[key].write(values)

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def records(self, indices: Indices) -> Records:
        """Picks along the slowest axis: the first in C order, and the last in Fortran order."""
        return Records(self, indices)

    def item(self) -> Any:
        """The value of the only element."""
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not one element")
        return self.read().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def resize(self, shape: ShapeLike, stream: StreamLike = None) -> None:
        """Keeps the first elements in memory order, as NumPy does. New ones are zero."""
        storage, extents = self._whole("be resized"), as_shape(shape)
        storage.buffer.resize(bytes_in(extents, self.dtype.itemsize), handle_of(stream))
        storage.reshape(extents)

    def reserve(self, capacity: int, stream: StreamLike = None) -> None:
        """Raises the capacity to that many elements."""
        size = bytes_in(as_shape(operator.index(capacity)), self.dtype.itemsize)
        self._whole("be resized").buffer.reserve(size, handle_of(stream))

    def shrink_to_fit(self, stream: StreamLike = None) -> None:
        """Lowers the capacity to the size."""
        self._whole("be resized").buffer.shrink_to_fit(handle_of(stream))

    def evict(self, side: Side, stream: StreamLike = None) -> None:
        """Frees one side. The other takes what only that one held."""
        self._whole("be evicted").buffer.evict(_side(side), handle_of(stream))

    def swap(self, other: Array) -> None:
        """Exchanges contents with an array that differs at most in its slowest axis."""
        if not isinstance(other, Array):
            raise TypeError(f"cannot swap with {type(other).__name__}")
        first, second = self._whole("be swapped"), other._whole("be swapped")
        shapes = self.shape, other.shape
        kinds = [(side.dtype, side.order, side.record_shape) for side in (first, second)]
        if kinds[0] != kinds[1]:
            raise ValueError(f"cannot swap {self!r} with {other!r}")
        first.buffer.swap(second.buffer)
        first.reshape(shapes[1])
        second.reshape(shapes[0])

    def prefetch(self, side: Side, stream: StreamLike = None) -> None:
        """Starts bringing one side up to date, and returns."""
        self._storage.buffer.prefetch(self._layout().bounds(), _side(side), handle_of(stream))

    def mark_modified(self, side: Side, stream: StreamLike = None) -> None:
        """Declares a write that was made to wrapped memory through its first owner."""
        self._storage.buffer.mark_modified(self._region(), _side(side), handle_of(stream))

    def wait(self) -> None:
        """Waits for queued work on these elements."""
        self._storage.buffer.wait(self._region())

    def done(self) -> bool:
        """Whether wait() would return at once."""
        return self._storage.buffer.test(self._region())

    def copy(self, stream: StreamLike = None) -> Array:
        """An independent, contiguous array with the same values and name."""
        if self._slice:
            return _copy_of(self, stream)
        clone = self._storage.buffer.clone(handle_of(stream))
        return Array._on(Storage(clone, self.shape, self.dtype, self.order))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.read(), self.name, self.order)

    def __repr__(self) -> str:
        kind = "slice of cmbuffer.Array" if self._slice else "cmbuffer.Array"
        try:
            return f"<{kind} {self.name!r} {self.shape} {self.dtype}, order {self.order}>"
        except ValueError as error:
            return f"<{kind}: {error}>"


def _copy_of(source: Elements, stream: StreamLike) -> Array:
    name, device = source._storage.buffer.name, source._storage.buffer.device
    made = Array(source.shape, source.dtype, name=name, order=source.order, device=device)
    made.write(source, stream)
    return made


def _unpickle(values: NDArray[Any], name: str, order: Order) -> Array:
    """Stored pickles call this, by its module and name."""
    made = Array(values.shape, values.dtype, name=name, order=order)
    made.write(values)
    return made


def _numpy_view(source: Any) -> NDArray[Any]:
    if hasattr(source, "__dlpack__") and not isinstance(source, np.ndarray):
        return np.from_dlpack(source)
    try:
        return np.asarray(source, copy=False)
    except ValueError as error:
        kind = type(source).__name__
        raise TypeError(f"{kind} has no memory to wrap; make an Array and assign to it") from error


def _order_of(shape: Shape, strides: Shape | None, itemsize: int) -> Order:
    for order in ("C", "F"):
        dense = Layout.dense(shape, itemsize, order).strides
        axes = zip(shape, strides or dense, dense, strict=True)
        if 0 in shape or all(extent == 1 or given == wanted for extent, given, wanted in axes):
            return order
    raise BufferError(
        f"the source is not contiguous in C or Fortran order: shape {shape}, strides {strides}; "
        "wrap the array that it is a slice or a transpose of"
    )


def _check_indices(indices: NDArray[Any], lowest: int, extent: int) -> None:
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not lowest <= index < extent:
            why = "; those in an Array do not count from the end" if -extent <= index < 0 else ""
            raise IndexError(f"index {index} is outside an axis of {extent}{why}")


class IndexList:
    """Indices into `extent` records. Those on the host are checked and copied now."""

    def __init__(self, indices: Indices, extent: int) -> None:
        self.entries: _core.Buffer | bytes
        self._array = indices[...] if isinstance(indices, Array) else None
        if isinstance(indices, Array):
            layout = indices._layout()
            if indices.dtype not in (np.int32, np.int64) or len(layout.shape) != 1:
                raise TypeError(f"indices are int32 or int64 in one dimension, unlike {indices!r}")
            if layout.offset or layout.runs()[1]:
                raise ValueError("a slice of indices must be contiguous, and start at 0")
            self.entries, self.itemsize = indices._storage.buffer, layout.itemsize
            self.count = layout.shape[0]
            return
        listed = np.asarray(indices)
        if listed.ndim != 1 or (listed.size and listed.dtype.kind not in "iub"):
            raise TypeError(
                f"indices are integers in one dimension, not {listed.shape} {listed.dtype}"
            )
        if listed.dtype.kind == "b":
            if len(listed) != extent:
                raise IndexError(f"a mask of {len(listed)} does not fit an axis of {extent}")
            listed = np.flatnonzero(listed)
        _check_indices(listed, -extent, extent)
        listed = listed.astype(np.int32 if extent < 1 << 31 else np.int64)
        listed[listed < 0] += extent
        self.entries, self.itemsize, self.count = listed.tobytes(), listed.itemsize, len(listed)

    def require_all(self, extent: int, stream: StreamLike) -> None:
        """The device skips a negative index, which would leave a hole in a new array."""
        if self._array is not None:
            _check_indices(self._array.read(stream), 0, extent)

    def region(self, offset: int, width: int, pitch: int) -> Region:
        return Region.listed(offset, width, pitch, self.entries, self.itemsize, self.count)


class Records(Elements):
    """`x[indices]`: records of an array, in the order of a list. Nothing has been copied yet."""

    def __init__(self, array: Array, indices: Indices) -> None:
        layout, order = array._layout(), array.order
        if not layout.shape:
            raise IndexError("an array of no dimensions has no records")
        extent, *inner = slowest_first(layout.shape, order)
        pitch, *strides = slowest_first(layout.strides, order)
        width, gaps = Layout(tuple(inner), tuple(strides), 0, layout.itemsize, "C").runs()
        if gaps:
            raise ValueError(f"the records of {array!r} are not contiguous")
        self._list = IndexList(indices, extent)
        self._storage, self._array, self._as_taken = array._storage, array, array[...]
        self._place = layout.offset, width, max(pitch, width)
        self._shape = slowest_first((self._list.count, *inner), order)
        self._check()

    @property
    def shape(self) -> Shape:
        return self._shape

    def _extent(self) -> int:
        return slowest_first(self._array.shape, self.order)[0]

    def _check(self) -> None:
        self._as_taken._layout()  # refuses an array that has changed its shape
        # The device judges an index by the buffer's end, not by the slice's.
        offset, width, pitch = self._place
        has_room_after = offset + self._extent() * pitch + width <= self._storage.buffer.size
        if isinstance(self._list.entries, _core.Buffer) and width and has_room_after:
            raise ValueError("indices in an Array cannot pick from a slice that ends early")

    def _region(self) -> Region:
        self._check()
        return self._list.region(*self._place)

    def read(self, stream: StreamLike = None) -> NDArray[Any]:
        """A new NumPy array with the records. An index that picks none is an IndexError."""
        self._list.require_all(self._extent(), stream)
        return super().read(stream)

    def copy(self, stream: StreamLike = None) -> Array:
        """A new Array with the records. It waits for indices in an Array, to check them."""
        self._list.require_all(self._extent(), stream)
        return _copy_of(self, stream)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.read(), self._array.name, self.order)

    def __repr__(self) -> str:
        return f"<{self._list.count} records of {self._array!r}>"
