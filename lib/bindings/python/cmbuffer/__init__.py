"""Arrays that live on both host and GPU: never stale, never racing, moving only what they must."""

from cmbuffer._array import Array, Records
from cmbuffer._batch import Columns, Copy, Plan, copy_all
from cmbuffer._core import version as _version
from cmbuffer._device import DeviceArray
from cmbuffer._elements import Elements
from cmbuffer._errors import BusyError, Error, InvalidError, OutOfMemoryError, RangeError
from cmbuffer._runtime import backend, configure, counters, device_count, report, trim
from cmbuffer._step import Step
from cmbuffer._streams import Stream, StreamLike

__version__ = f"{_version() // 10000}.{_version() // 100 % 100}.{_version() % 100}"

__all__ = [
    "Array",
    "BusyError",
    "Columns",
    "Copy",
    "DeviceArray",
    "Elements",
    "Error",
    "InvalidError",
    "OutOfMemoryError",
    "Plan",
    "RangeError",
    "Records",
    "Step",
    "Stream",
    "StreamLike",
    "backend",
    "configure",
    "copy_all",
    "counters",
    "device_count",
    "report",
    "trim",
]
