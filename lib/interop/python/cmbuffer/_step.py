"""Steps: a function that is recorded once and then replayed as one launch."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import struct
from collections.abc import Callable
from typing import Any, Generic, TypeVarTuple

import numpy as np

from cmbuffer import _core, _streams
from cmbuffer._array import Array
from cmbuffer._batch import Columns, Plan
from cmbuffer._elements import Storage
from cmbuffer._streams import Stream, StreamLike, handle_of

_Arguments = TypeVarTuple("_Arguments")


_dtype_key = functools.lru_cache(repr)  # a dtype's repr is slow


def _key(value: Any, shapes: bool = True) -> object:
    """Plain data whose repr differs whenever a body could tell two arguments apart.

    Without `shapes`, it leaves out what a swap or a resize changes.
    """
    kind = type(value)
    if value is None or kind in (bool, int, str, bytes, range):
        return value
    if isinstance(value, Array):
        layout = tuple(value._layout()) if shapes else value._slice
        return "array", value._storage.buffer.handle, layout, _dtype_key(value.dtype)
    if isinstance(value, np.generic):
        return _dtype_key(value.dtype), value.tobytes()
    if isinstance(value, enum.Enum):
        return kind, value.name, _key(value.value, shapes)
    if isinstance(value, Plan):
        return "plan", value._serial
    attributes = getattr(value, "__dict__", {})
    content: object = None
    if isinstance(value, float | complex):  # a NaN's repr hides its bits
        content = struct.pack("dd", value.real, value.imag)
    elif isinstance(value, tuple | list | dict):
        items = value.items() if isinstance(value, dict) else value
        content = [_key(item, shapes) for item in items]
    elif dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(value)
        attributes = {field.name: getattr(value, field.name) for field in fields} | attributes
    elif not isinstance(value, Columns):
        raise TypeError(
            f"a step cannot tell whether an argument of type {kind.__name__} has changed; "
            "pass numbers, strings, Arrays, Plans or Columns, or containers or dataclasses of those"
        )
    return kind, content, {name: _key(item, shapes) for name, item in attributes.items()}


class Step(Generic[*_Arguments]):
    """`body(stream, *arguments)`, which becomes a CUDA graph once its arguments repeat.

    The body's work may depend only on its arguments and on the shapes of arrays. With `concurrent`,
    work whose accesses do not conflict may run at once.
    """

    def __init__(
        self,
        body: Callable[[Stream, *_Arguments], None],
        *,
        name: str | None = None,
        concurrent: bool = False,
    ) -> None:
        if not callable(body):
            raise TypeError(f"the body {body!r} cannot be called")
        self._body = body
        self._step = _core.Step(getattr(body, "__name__", "") if name is None else name, concurrent)

    def run(self, *arguments: *_Arguments, stream: StreamLike = None) -> None:
        """Has the effect of calling the body, and raises what that raises."""
        key = hashlib.blake2b(repr((Storage.reshapes, _key(arguments))).encode()).digest()

        def call(handle: int) -> None:
            self._call(Stream._borrow(handle, (self._step, stream)), arguments)

        self._step.run(call, key, handle_of(stream), stream)

    def _call(self, stream: Stream, arguments: tuple[*_Arguments]) -> None:
        before = _key(arguments, shapes=False)
        with _streams.made_current(stream):
            body: Callable[..., object] = self._body
            if body(stream, *arguments) is not None:
                raise TypeError("a step's body returned a value, which a replay could not")
        if _key(arguments, shapes=False) != before:
            raise ValueError(
                "a step's body changed its arguments, which a replay would not; "
                "exchange arrays with swap(), and change values outside the step"
            )
