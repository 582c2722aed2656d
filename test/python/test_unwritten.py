"""Elements that nothing has written are zeros, whatever their memory last held."""

import copy
import pickle

import numpy as np
import pytest
from support import CHECKING, array_of, assert_holds, on_device, unchecked

import cmbuffer
from cmbuffer import Array

COUNT = 100


def soil(count):
    """Leaves other values in cached memory of both sides."""
    old = array_of(np.full(count, 1000.0))
    old.prefetch("host")
    old.wait()


def on_the_host(x, mode):
    with x.host(mode) as a:
        return a.copy()


def on_the_device(x, mode):
    with x.device(mode) as d:
        return on_device(d).tolist()


def assigned(x):
    y = array_of(np.ones(x.shape))
    y[...] = x
    return y


READS = {
    "asarray": np.asarray,
    "item": lambda x: [float(x[-1])],
    "slice": lambda x: x[1::3],
    "list": lambda x: x[[5, 0, 5]],
    "list on the device": lambda x: x[array_of([5, 0, 5])],
    "copy": copy.copy,
    "copy of a slice": lambda x: x[1::3].copy(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "assignment": assigned,
    "host r": lambda x: on_the_host(x, "r"),
    "host rw": lambda x: on_the_host(x, "rw"),
    "snapshot": lambda x: on_the_host(x, "snapshot"),
    "device r": lambda x: on_the_device(x, "r"),
    "device rw": lambda x: on_the_device(x, "rw"),
}


@unchecked
@pytest.mark.parametrize("flag", [None, "lazy_device", "pageable", "single_copy", "stable"])
@pytest.mark.parametrize("read", READS)
def test_a_new_array_reads_as_zeros(read, flag):
    soil(COUNT)
    assert_holds(READS[read](Array(COUNT, **({flag: True} if flag else {}))), 0)


@unchecked
def test_a_sum_starts_from_zero_and_an_unwritten_list_picks_the_first_record():
    one = array_of(np.ones(COUNT))
    soil(COUNT)
    x = Array(COUNT)
    cmbuffer.copy_all([(x, one, "sum")])
    assert_holds(x, 1)
    soil(COUNT)
    assert_holds(array_of([4, 5])[Array(COUNT, "i8")], 4)


@unchecked
@pytest.mark.parametrize("side", ["host", "device"])
def test_the_gaps_of_a_written_slice_are_zeros(side):
    soil(COUNT)
    x = Array(COUNT)
    with getattr(x[::2], side)("w") as lent:
        (lent if side == "host" else on_device(lent))[...] = 1
    assert_holds(x, [1, 0] * (COUNT // 2))


@pytest.mark.parametrize("whole", [lambda x: x, cmbuffer.Columns])
def test_what_a_resize_cuts_off_does_not_come_back(whole):
    x = array_of([1, 2, 3])
    whole(x).resize(1)
    whole(x).resize(4)
    assert_holds(x, [1, 0, 0, 0])


def test_a_repr_reads_nothing():
    x = Array(2, name="new")
    assert (repr(x), x.state) == ("<cmbuffer.Array 'new' (2,) float64, order C>", "unwritten")


@pytest.mark.skipif(not CHECKING, reason="needs checking mode")
def test_checking_mode_reports_the_read():
    with pytest.raises(cmbuffer.Error, match="new") as caught:
        Array(2, name="new").read()
    assert caught.value.status == "CM_ERROR_CHECK"
