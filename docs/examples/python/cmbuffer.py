"""Buffers as DLPack arrays, over ctypes. CMBUFFER_LIBRARY may give the library's path."""

from __future__ import annotations

import ctypes as c
import math
import os
import weakref
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

_TYPES = {"int32": (0, 32), "int64": (0, 64), "float32": (2, 32), "float64": (2, 64)}
_CPU, _CUDA = 1, 2
# A capsule points to its name, so these must stay alive.
_FRESH, _USED = b"dltensor_versioned", b"used_dltensor_versioned"


class Side(IntEnum):
    HOST = 1
    DEVICE = 2


class Intent(IntEnum):
    READ = 1
    OVERWRITE = 2
    READ_WRITE = 3


class _Layout(c.Structure):
    _fields_ = [
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("ndim", c.c_int32),
        ("shape", c.POINTER(c.c_int64)),
        ("offset", c.c_size_t),
        ("reserved", c.c_uint64 * 3),
    ]


class _TensorHead(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("manager_ctx", c.c_void_p),
        ("deleter", c.CFUNCTYPE(None, c.c_void_p)),
    ]


_lib = c.CDLL(os.environ.get("CMBUFFER_LIBRARY", "libcmbuffer.so.1"))
_lib.cm_last_error.restype = _lib.cm_backend_name.restype = c.c_char_p
_python = c.PyDLL(None)
_python.PyCapsule_New.restype = c.py_object
_python.PyCapsule_GetPointer.restype = c.c_void_p


def _check(status: int) -> None:
    if status != 0:
        raise BufferError(_lib.cm_last_error().decode())


def _delete_unless_used(capsule: c.py_object[Any], tensor: c.c_void_p) -> None:
    if _python.PyCapsule_IsValid(capsule, _FRESH):
        _python.PyCapsule_SetName(capsule, _USED)
        c.cast(tensor, c.POINTER(_TensorHead)).contents.deleter(tensor)


def on_gpu() -> bool:
    return bool(_lib.cm_backend_name() == b"cuda")


def _code_and_bits(dtype: str) -> tuple[int, int]:
    if dtype not in _TYPES:
        raise TypeError(f"dtype {dtype!r} is not one of the names {', '.join(_TYPES)}")
    return _TYPES[dtype]


class Buffer:
    """One reference to a `cm_buffer *`, such as a C module hands over, seen as an array."""

    def __init__(self, handle: c.c_void_p, shape: tuple[int, ...], dtype: str) -> None:
        self.handle, self.shape, self.dtype = handle, shape, dtype
        weakref.finalize(self, _lib.cm_buffer_decref, handle)

    @classmethod
    def create(cls, shape: tuple[int, ...], dtype: str) -> Buffer:
        size = math.prod(shape) * _code_and_bits(dtype)[1] // 8
        handle = c.c_void_p()
        _check(_lib.cm_buffer_create(c.c_size_t(size), None, c.byref(handle)))
        return cls(handle, shape, dtype)

    @classmethod
    def wrap(cls, array: Any, stream: int | None = None) -> Buffer:
        """Shares a contiguous array's memory. On a GPU, `stream` is where it is being written."""
        capsule = c.py_object(array.__dlpack__(stream=stream, max_version=(1, 0)))
        tensor = c.c_void_p(_python.PyCapsule_GetPointer(capsule, _FRESH))
        handle = c.c_void_p()
        _check(_lib.cm_buffer_from_dlpack(tensor, None, c.c_void_p(stream), c.byref(handle)))
        _python.PyCapsule_SetName(capsule, _USED)
        return cls(handle, tuple(array.shape), str(array.dtype).removeprefix("torch."))

    def address(self, side: Side) -> int | None:
        """The side's plain pointer, which exposes it; see cm_buffer_pointer()."""
        pointer = c.c_void_p()
        _check(_lib.cm_buffer_pointer(self.handle, side, c.byref(pointer)))
        return pointer.value

    def host(self, intent: Intent) -> Export:
        return Export(self, Side.HOST, intent)

    def device(self, intent: Intent) -> Export:
        return Export(self, Side.DEVICE, intent)


@dataclass
class Export:
    """An argument for any library's `from_dlpack`. The access lasts as long as the array."""

    buffer: Buffer
    side: Side
    intent: Intent

    def __dlpack_device__(self) -> tuple[int, int]:
        if self.side == Side.DEVICE and on_gpu():
            return _CUDA, _lib.cm_buffer_device(self.buffer.handle)
        return _CPU, 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if max_version is None or max_version[0] < 1:
            raise BufferError("the consumer does not know DLPack 1.0")
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("only the memory itself can be exported, not a copy")

        shape = (c.c_int64 * len(self.buffer.shape))(*self.buffer.shape)
        layout = _Layout(*_code_and_bits(self.buffer.dtype), ndim=len(shape), shape=shape)
        # DLPack numbers streams as CUDA does; -1 is a consumer that names none.
        on = c.c_void_p(None if stream == -1 else stream)
        tensor = c.c_void_p()
        _check(
            _lib.cm_buffer_to_dlpack(
                self.buffer.handle, c.byref(layout), self.side, self.intent, on, c.byref(tensor)
            )
        )
        capsule = _python.PyCapsule_New(tensor, _FRESH, None)
        # Not the capsule's own destructor: that cannot be Python code while an exception unwinds.
        weakref.finalize(self, _delete_unless_used, c.py_object(capsule), tensor)
        return capsule
