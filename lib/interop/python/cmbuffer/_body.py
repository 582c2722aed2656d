"""What this thread knows of the step's body that it is in."""

from __future__ import annotations

import threading
import weakref
from typing import Protocol, TypeVar


class _Closable(Protocol):
    def close(self) -> None: ...


_Made = TypeVar("_Made", bound=_Closable)


class Body:
    """One call of a body. What it made ends with it.

    The library may discard a call, and then takes back its buffers and accesses itself. An object
    that was still alive, in a traceback or a list, would end them a second time.
    """

    def __init__(self, stream: int, owner: object) -> None:
        self.stream = stream
        self.owner = owner
        self.made: list[weakref.ref[_Closable]] = []

    def __enter__(self) -> None:
        self._outer, _thread.body = _thread.body, self

    def __exit__(self, *exception: object) -> None:
        _thread.body = self._outer
        self._close_all()

    def _close_all(self) -> None:
        try:
            while self.made:
                if (left := self.made.pop()()) is not None:
                    left.close()
        finally:
            if self.made:
                self._close_all()


class _Thread(threading.local):
    body: Body | None = None


_thread = _Thread()


def current() -> Body | None:
    return _thread.body


def note(made: _Made) -> _Made:
    if _thread.body:
        _thread.body.made.append(weakref.ref(made))
    return made
