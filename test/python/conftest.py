import gc
import os

import pytest

import cmbuffer

os.environ.setdefault("CM_BACKEND", "sim")
# Or JAX takes most of the GPU for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_sessionstart():
    try:
        cmbuffer.backend()
    except cmbuffer.Error as error:
        pytest.exit(str(error), 77 if error.status == "CM_ERROR_NO_DEVICE" else 1)


def pytest_collection_finish():
    gc.freeze()  # keeps the many collections quick


@pytest.fixture(autouse=True)
def nothing_is_left():
    before = cmbuffer.counters()
    yield
    gc.collect()
    cmbuffer.trim()
    after = cmbuffer.counters()
    for name in ("live_buffers", "device_bytes", "host_bytes"):
        assert after[name] <= before[name], name
