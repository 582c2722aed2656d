"""An open device access, in the forms that array libraries take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from cmbuffer import _core, _runtime, _streams
from cmbuffer._layout import Layout, Shape

if TYPE_CHECKING:
    from typing_extensions import CapsuleType

_CPU, _CUDA = (1, 0), 2
_READ_ONLY, _IS_COPIED = 1, 2
_NO_ORDER = -1
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4


def _dlpack_type(dtype: np.dtype[Any]) -> tuple[int, int]:
    code = _BFLOAT if dtype.name == "bfloat16" else _CODES.get(dtype.kind)
    is_standard = code == _BFLOAT or dtype.char in "?bBhHiIlLqQefdFD"
    if code is None or not is_standard or not dtype.isnative:
        raise BufferError(f"DLPack has no type for {dtype}")
    return code, dtype.itemsize * 8


def _consumer_handle(stream: object) -> int:
    if stream is None:
        return _streams.LEGACY
    if not isinstance(stream, int) or isinstance(stream, bool):
        raise TypeError(f"the stream must be an integer or None, not {stream!r}")
    if stream == 0 or stream < _NO_ORDER:
        raise ValueError(f"DLPack forbids stream={stream}; the legacy stream is 1")
    return stream if stream == _NO_ORDER else _streams.handle_of(stream)


class DeviceArray:
    """What `with x.device(...)` gives. Hand it to another library before the block ends."""

    def __init__(
        self,
        access: _core.Access,
        layout: Layout,
        dtype: np.dtype[Any],
        device: int,
        stream: _streams.Stream,
    ) -> None:
        self._access, self._layout, self._dtype, self._device = access, layout, dtype, device
        self._stream = stream
        self._consumers: dict[int, bool] = {}  # whether each stream is known to be alive
        self._loan: _core.Loan | None = None
        access.streams.append(stream)

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def strides(self) -> Shape:
        """In bytes."""
        return self._layout.strides

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def stream(self) -> _streams.Stream:
        """The stream that the access was opened on."""
        return self._stream

    @property
    def address(self) -> int:
        """Of the first element, for work that is queued on `stream` within the block."""
        self._require_open()
        return self._access.address

    def _require_open(self) -> None:
        if not self._access.is_open:
            raise BufferError("the access has ended with its block")

    def _gather(self, but: int | None = None) -> None:
        """Puts the access's stream behind its consumers. A dead handle would crash CUDA."""
        others = {handle: alive for handle, alive in self._consumers.items() if handle != but}
        if all(others.values()):
            for handle in others:
                _core.follow(self._stream.handle, handle, self._device)
        else:
            _core.synchronize_device(self._device)
        for handle in others:
            del self._consumers[handle]

    def _admit(self, handle: int) -> None:
        self._gather(but=handle)
        if handle != self._stream.handle:
            _core.follow(handle, self._stream.handle, self._device)
            owner = _streams.owner_of(handle, self._device)
            self._access.streams.append(owner)
            self._consumers[handle] = owner is not None

    def _close(self, cancel: bool = False) -> None:
        try:
            if self._access.is_open:
                self._gather()
        finally:
            self._access.close(cancel)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> NoReturn:
        """NumPy would otherwise make an array that holds this object."""
        raise TypeError(
            "a device access is no NumPy array; use x.host(...), "
            "or np.from_dlpack(d) on the simulated device"
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        """The simulated device passes for the CPU."""
        return (_CUDA, self._device) if _runtime.on_gpu() else _CPU

    def __dlpack__(
        self,
        *,
        stream: int | Any | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> CapsuleType:
        self._require_open()
        dtype, own_device = _dlpack_type(self._dtype), self.__dlpack_device__()
        device = own_device if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
        if device != own_device and (device != _CPU or copy is False):
            raise BufferError(f"the memory is on device {own_device}, not on {device}")
        consumer = _consumer_handle(stream)
        copies = bool(copy) or device != own_device
        if copies:
            self._gather()
        loan = self._lend_copy("host" if device == _CPU else "device") if copies else None
        if device == _CPU and stream is None:  # CPU code knows no streams
            self._gather()
            self._stream.synchronize()
        elif consumer != _NO_ORDER:
            self._admit(consumer)
        flags = _IS_COPIED if copies else _READ_ONLY if self._access.readonly else 0
        strides = tuple(stride // self._dtype.itemsize for stride in self.strides)
        versioned = max_version is not None and max_version[0] >= 1
        loan = loan or _core.Loan(self._access)
        return loan.dlpack(self.shape, strides, dtype, device, versioned, flags)

    def _lend_copy(self, side: str) -> _core.Loan:
        """The memory of a buffer that has ended, which only the loan keeps."""
        size, stream = self._access.size, self._stream.handle
        buffer = _core.Buffer.create(size, "DLPack copy", _core.FLAGS["lazy_device"], self._device)
        whole = _core.Region.box(0, size)
        access = _core.Access(buffer, whole, _core.SIDES[side], _core.INTENTS["w"], stream)
        _core.memcpy(access.address, self._access.address, size, stream)
        if side == "host":
            self._stream.synchronize()
        loan = _core.Loan(access)
        access.close()
        return loan

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Its consumers own this object, and do not say which stream they will use."""
        if not _runtime.on_gpu():
            raise AttributeError("the simulated device has no __cuda_array_interface__")
        self._require_open()
        self._loan = self._loan or _core.Loan(self._access)
        self._gather()
        for handle, owner in _streams.current_streams(self._device).items():
            if handle != self._stream.handle:
                _core.follow(handle, self._stream.handle, self._device)
                self._access.streams.append(owner)
                self._consumers[handle] = True
        is_dense = self._layout.order == "C" and not self._layout.runs()[1]
        return {
            "version": 3,
            "shape": self.shape,
            "strides": None if is_dense else self.strides,
            "typestr": self._dtype.str,
            "descr": self._dtype.descr,
            # PyTorch refuses memory that is marked read-only.
            "data": (self._access.address if self._access.size else 0, False),
            "stream": self._stream.handle or 1,
        }

    def __copy__(self) -> DeviceArray:
        return self

    def __repr__(self) -> str:
        state = "open" if self._access.is_open else "ended"
        return f"<cmbuffer.DeviceArray {self.shape} {self._dtype}, {state}>"
