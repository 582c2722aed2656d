"""Indices that are out of range, negative or repeated, on the host and on the device."""

import copy
import pickle

import numpy as np
import pytest
from support import array_of, assert_holds, other_stream, unchecked

import cmbuffer
from cmbuffer import Array, Columns, Plan, copy_all

READS = {
    "asarray": np.asarray,
    "read": lambda records: records.read(other_stream()),
    "copy": copy.copy,
    "pickle": pickle.dumps,
    "conversion": lambda records: Array(2, "f4").write(records),
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize(
    ("as_list", "index"),
    [(list, 4), (list, -5), *((array_of, index) for index in (4, -1, -5, 1 << 40, -(1 << 63)))],
)
@pytest.mark.parametrize("start", [0, 1])
def test_a_read_through_a_bad_index_raises_and_spoils_nothing(start, as_list, index, read):
    x = array_of(np.arange(start + 4.0))
    for _ in range(2):
        with pytest.raises(IndexError, match=f"index {index} is outside an axis of 4"):
            READS[read](x[start:][as_list([0, index])])
    assert_holds(x, np.arange(start + 4))


def test_a_list_on_the_device_is_judged_when_it_is_used():
    x, indices = array_of([1, 2]), array_of([0, 1])
    records, of_a_slice = x[indices], x[1:][indices]
    indices[1] = 2
    with pytest.raises(IndexError):
        records.read()
    x.resize(3)
    x[2] = 3
    assert_holds(records, [1, 3])
    with pytest.raises(ValueError, match="ends early"):
        of_a_slice.fill(0)


def test_an_empty_array_has_no_record_to_read():
    with pytest.raises(IndexError):
        Array(0)[array_of([0])].read()


def test_a_negative_index_on_the_device_pads_a_copy_or_an_assignment():
    x, y, padded = array_of([1, 2, 3]), array_of([7, 7]), array_of([1, -1])
    y[...] = x[padded]
    assert_holds(y, [2, 7])
    x[padded] = [5, 6]
    copy_all([(x[padded], y, "sum")])
    assert_holds(x, [1, 7, 3])
    assert x.counters()["skipped_indices"] >= 2


USES = {
    "read": lambda x: x.read(),
    "host": lambda x: x.host("r").__enter__(),
    "wait": lambda x: x.wait(),
    "pickle": pickle.dumps,
}
WRITES = {
    "fill": lambda x, y, indices: x[indices].fill(5),
    "values": lambda x, y, indices: x[indices].write([5, 6]),
    "scatter": lambda x, y, indices: x[indices].write(y),
    "gather": lambda x, y, indices: x[:2].write(y[indices]),
    "batch": lambda x, y, indices: copy_all([(x[indices], y, "max")]),
    "plan": lambda x, y, indices: Plan([(x[indices], y)]).run(),
}


def assert_fails_once(x, use):
    with pytest.raises(IndexError) as caught:
        USES[use](x)
    assert caught.value.status == "CM_ERROR_RANGE"
    USES[use](x)


@unchecked  # which refuses the call itself
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("write", WRITES)
def test_an_index_past_the_end_fails_the_next_use_of_what_was_written(write, use):
    x = array_of([1, 2, 3])
    WRITES[write](x, array_of([5, 6]), array_of([0, 3]))
    assert_fails_once(x, use)
    assert_holds(x, [5, 2, 3])


@unchecked  # which refuses the call itself
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("call", "indices"),
    [
        ("remove", [1, 1]),
        ("remove", [1, 99]),
        ("remove", [1, -1]),
        ("select", [1, 5]),
        ("select", [1, -1]),
    ],
)
def test_a_bad_list_on_the_device_fails_the_next_use_of_each_column(call, indices, use):
    columns = Columns(array_of(np.arange(5)), array_of(np.ones((5, 3))))
    getattr(columns, call)(array_of(indices))
    for column in columns.arrays:
        assert_fails_once(column, use)


@pytest.mark.parametrize(
    ("indices", "error"), [([1, 1], ValueError), ([1, -4], ValueError), ([1, 99], IndexError)]
)
def test_a_bad_list_on_the_host_removes_nothing(indices, error):
    x = array_of(np.arange(5))
    with pytest.raises(error):
        Columns(x).remove(indices)
    assert_holds(x, np.arange(5))


@pytest.mark.parametrize(
    "assign",
    [
        lambda records, values: records.write(values),
        lambda records, values: records.write(array_of(values)),
        lambda records, values: copy_all([(records, array_of(values))]),
        lambda records, values: Plan([(records, array_of(values))]).run(),
    ],
)
def test_the_last_value_for_a_repeated_index_wins_as_in_numpy(assign):
    indices = np.random.default_rng(1).integers(-8, 8, 5000)
    model, values = np.zeros((8, 8)), np.arange(5000 * 8.0).reshape(-1, 8)
    x = array_of(model)
    assign(x[indices], values)
    model[indices] = values
    assert_holds(x, model)


@pytest.mark.parametrize("run", [copy_all, lambda copies: Plan(copies).run()])
def test_two_copies_that_write_one_element_are_refused_unless_they_combine_alike(run):
    grid, ones = array_of(np.zeros((3, 3))), array_of(np.ones(3))
    for second in [(grid[:, 0], ones), (grid[[0]], ones), (grid[:, 0], ones, "sum")]:
        with pytest.raises(cmbuffer.InvalidError) as caught:
            run([(grid[2, 1:], ones[1:]), (grid[0], ones), second])
        assert "copies[1]" in str(caught.value) and "copies[2]" in str(caught.value)
    run([(grid[0], ones, "sum"), (grid[:, 0], ones, "sum")])
    assert_holds(grid, [[2, 1, 1], [1, 0, 0], [1, 0, 0]])
