"""Arrays on another object's memory."""

import ctypes
import gc
import itertools
import threading
import weakref

import numpy as np
import pytest
from support import (
    array_of,
    assert_holds,
    launch_add,
    needs_late_work,
    needs_sim,
    on_device,
    other_stream,
    run_python,
    unchecked,
)

import cmbuffer
from cmbuffer import Array


@pytest.fixture(autouse=True)
def no_cycle_is_collected():
    gc.disable()
    yield
    gc.enable()


class Producer:
    """Speaks DLPack, and nothing else."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def assign(x, value):
    """Unlike a fill, this leaves wrapped host memory stale."""
    x[...] = array_of(np.full(x.shape, value, x.dtype))


def through_the_device(x):
    with x.device("rw", other_stream()) as d:
        on_device(d)[...] += 6
    return d


def through_the_host(x):
    assign(x, 3)
    with x.host("rw") as a:
        a += 4


def failing_step(x):
    with pytest.raises(ZeroDivisionError):
        cmbuffer.Step(lambda stream, x: (assign(x, 7), 1 / 0)).run(x)


WRITES = {
    "fill": lambda x: x.fill(7, other_stream()),
    "assign": lambda x: x.write(np.full(4, 7)),
    "records": lambda x: x[array_of([3, 2, 1, 0])].fill(7),
    "device": through_the_device,
    "host": through_the_host,
    "plan": lambda x: cmbuffer.Plan([(x, array_of([6.0] * 4), "sum")]).run(),
    "columns": lambda x: (x[0].fill(7), cmbuffer.Columns(x).select([0] * 4)),
    "step": lambda x: cmbuffer.Step(lambda stream, x: assign(x, 7)).run(x),
    "failing step": failing_step,
}


@pytest.mark.parametrize("pin", [False, True])
@pytest.mark.parametrize("write", WRITES)
def test_a_drop_brings_the_source_up_to_date_and_lets_go_of_it(write, pin):
    source = np.ones(4)
    x, watch = Array.wrap(source, pin=pin), weakref.ref(source)
    _ended_access = WRITES[write](x)
    del x
    assert_holds(source, 7)
    del source
    assert watch() is None


def test_the_source_is_up_to_date_when_the_last_holder_goes_whichever_that_is():
    def holders(x):
        assign(x, 7)
        with x[:1].host("r") as outliving:
            pass
        block = x[1:].host("snapshot")  # never left
        block.__enter__()
        assign(x, 8)
        return [x, x[[0]], cmbuffer.Plan([(x[:1], x[1:2])]), block, x.capsule], outliving

    for order in itertools.permutations(range(5)):
        source = np.ones(4)
        held, _outliving = holders(Array.wrap(source))
        for number in order:
            held[number] = None
        assert_holds(source, 8)


def test_an_array_in_a_cycle_brings_its_source_up_to_date_when_it_is_collected():
    source = np.ones(4)
    cycle = [Array.wrap(source)]
    block = cycle[0].device("rw", other_stream())  # never left
    on_device(block.__enter__())[...] = 7
    cycle += [block, cycle]
    del block, cycle
    gc.collect()
    assert_holds(source, 7)


def test_a_file_gets_its_writes_when_the_interpreter_ends(tmp_path):
    script = """
import cmbuffer, numpy as np, sys
x = cmbuffer.Array.wrap(np.memmap(sys.argv[1], "f8", "w+", shape=4))
x[...] = np.full(4, 7)
"""
    assert run_python("-c", script, tmp_path / "values").stderr == ""
    assert np.fromfile(tmp_path / "values").tolist() == [7] * 4


def test_a_drop_leaves_alone_what_the_array_did_not_write():
    source = np.ones(4)
    x = Array.wrap(source)
    x.prefetch("device")
    assign(x[:2], 7)
    x.wait()
    source[3] = 5
    del x
    assert_holds(source, [7, 7, 1, 5])


@needs_late_work
@unchecked
def test_other_threads_run_while_a_drop_waits():
    libc, library = ctypes.CDLL(None), ctypes.CDLL("libcmbuffer.so.1")
    semaphore, source, stream = ctypes.create_string_buffer(64), np.ones(4), other_stream()
    libc.sem_init(semaphore, 0, 0)
    x = Array.wrap(source, pin=True)
    with x.device("rw", stream) as d:
        assert library.cm_sim_launch(ctypes.c_void_p(stream.handle), libc.sem_wait, semaphore) == 0
        launch_add(stream, d, 6)
    timer = threading.Timer(0.05, lambda: libc.sem_post(semaphore))
    timer.start()
    del x
    assert_holds(source, 7)
    timer.join()


def test_read_only_memory_is_refused_in_every_form():
    frozen = np.ones(4)
    frozen.flags.writeable = False
    with array_of([1.0]).host("r") as a, array_of([1.0]).device("r") as d:
        for source in (frozen, Producer(frozen), memoryview(b"ab"), a, d):
            with pytest.raises(BufferError, match="read-only"):
                Array.wrap(source)


@pytest.mark.parametrize("write", [name for name in WRITES if name != "failing step"])
def test_two_wraps_of_one_array_only_read(write):
    source = np.ones(4)
    x, y = Array.wrap(source), Array.wrap(source[2:])
    with pytest.raises(cmbuffer.InvalidError, match="view"):
        WRITES[write](x)
    assert_holds(x, 1)
    assert_holds(y, 1)
    del y
    WRITES[write](x)
    assert_holds(x, 7)


def test_memory_that_awaits_writes_cannot_be_wrapped_again():
    source = np.ones(4)
    x = Array.wrap(source)
    assign(x, 7)
    with pytest.raises(cmbuffer.InvalidError):
        Array.wrap(source)
    del x
    assert_holds(Array.wrap(source), 7)


def test_wraps_of_separate_parts_or_at_separate_times_may_write():
    source = np.zeros((2, 4))
    for turn in range(3):
        first, second = Array.wrap(source[0]), Array.wrap(source[1])
        with first.host("rw") as a:  # which outlives its wrap
            a += 1
        second[...] = first
        del first, second
        assert_holds(source, turn + 1)


def test_the_source_may_be_assigned_to_its_own_wrap():
    source = np.arange(4.0)
    x = Array.wrap(source)
    x[1:] = source[:-1]
    del x
    assert_holds(source, [0, 0, 1, 2])


@pytest.mark.parametrize("form", [np.asarray, Producer])
def test_a_tensor_in_fortran_order_is_indexed_as_its_source_is(form):
    source = np.asfortranarray(np.arange(24).reshape(2, 3, 4))
    x, model = Array.wrap(form(source)), source.copy()
    assert (x.shape, x.strides, x.order) == (source.shape, source.strides, "F")
    for key in (..., 1, (1, 2, 0), np.s_[:, 1], np.s_[..., 1::2]):
        assert_holds(x[key], model[key])
        with x[key].device("r") as d:
            assert on_device(d).tolist() == model[key].tolist()
    assert_holds(x.records([3, 0]), model[..., [3, 0]])
    x[1, :, 2] = model[1, :, 2] = [-1, -2, -3]
    del x, d
    assert_holds(source, model)


def test_axes_in_another_order_are_refused():
    with pytest.raises(BufferError, match="C or Fortran order.*transpose"):
        Array.wrap(Producer(np.ones((2, 3, 4)).transpose(1, 0, 2)))


@pytest.mark.parametrize("order", "CF")
def test_a_wrapped_array_is_the_host_side_and_is_kept_alive(order):
    source = np.ones((2, 3), order=order)
    x, watch = Array.wrap(source, name="wrapped", pin=order == "F"), weakref.ref(source)
    with x.device("rw") as d:
        on_device(d)[0] += 1
    assert source.sum() == 6
    with x.host("r") as a:
        assert np.shares_memory(a, source) and source.tolist() == [[2] * 3, [1] * 3]
    del source, a
    assert x.order == order and watch() is not None
    del x
    assert watch() is None


def test_buffers_and_dlpack_producers_are_wrapped():
    assert_holds(Array.wrap(Producer(np.arange(3))), [0, 1, 2])
    assert_holds(Array.wrap(bytearray(b"ab")), [97, 98])


@needs_sim
def test_the_simulated_device_does_not_pass_for_a_gpu():
    class OnGpu:
        __cuda_array_interface__ = {"shape": (1,)}

    with pytest.raises(BufferError, match="simulated"):
        Array.wrap(OnGpu())
    with array_of([1]).device("r") as d:
        assert not hasattr(d, "__cuda_array_interface__")
