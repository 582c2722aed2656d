"""The library's statuses as exceptions, and choices that are refused by name."""

from collections.abc import Mapping


class Error(RuntimeError):
    """A call of the library failed. `status` is the C status's name, such as "CM_ERROR_BUSY"."""

    status: str


class InvalidError(Error, ValueError):
    """An argument or a setting makes no sense."""


class RangeError(Error, IndexError):
    """A region or an index lies outside its array, or a size is beyond a limit."""


class BusyError(Error):
    """The call conflicts with an access whose block has not ended."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has no room, even with the caches emptied."""


_CLASSES: dict[str, type[Error]] = {
    "CM_ERROR_INVALID": InvalidError,
    "CM_ERROR_RANGE": RangeError,
    "CM_ERROR_BUSY": BusyError,
    "CM_ERROR_HOST_MEMORY": OutOfMemoryError,
    "CM_ERROR_DEVICE_MEMORY": OutOfMemoryError,
}


def error_for(status: str, message: str) -> Error:
    error = _CLASSES.get(status, Error)(message)
    error.status = status
    return error


def choose(what: str, choice: str, choices: Mapping[str, int]) -> int:
    if choice not in choices:
        raise ValueError(f"{what} is {choice!r}, not one of {', '.join(map(repr, choices))}")
    return choices[choice]
