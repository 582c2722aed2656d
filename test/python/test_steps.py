"""Steps with Python bodies."""

import dataclasses
import gc
import itertools
import sys

import numpy as np
import pytest
from support import CHECKING, array_of, assert_holds, launch_add, needs_sim, on_device, unchecked

import cmbuffer
from cmbuffer import Array, Step


def replays():
    return cmbuffer.counters()["step_replays"]


def add(stream, x, term):
    temporary = Array(x.shape, x.dtype)
    temporary.fill(term)
    cmbuffer.copy_all([(x, temporary, "sum")])


@pytest.mark.parametrize("concurrent", [False, True])
def test_a_step_replays_with_temporaries_and_host_writes_between(concurrent):
    x, step, before = array_of(np.zeros(8)), Step(add, concurrent=concurrent), replays()
    for _ in range(6):
        step.run(x[2:], 1.0, stream=cmbuffer.Stream())
        with x.host("rw") as a:
            a += 10
    assert_holds(x, [60] * 2 + [66] * 6)
    assert replays() - before == (0 if CHECKING else 5)
    assert "add" in cmbuffer.report()


@needs_sim
@unchecked
def test_a_replay_runs_the_kernels_and_not_the_body():
    calls = []

    def body(stream, x, y):
        calls.append(stream.handle)
        with x.device("rw") as d:
            launch_add(stream, d, 1)
        x.swap(y)

    x, y, step = array_of([0.0]), array_of([100.0]), Step(body)
    for _ in range(10):
        step.run(x, y)
    assert (float(x[0]), float(y[0]), len(calls)) == (5, 105, 4)


def test_an_array_library_may_do_the_work():
    def body(stream, x):
        with x.device("rw") as d:
            on_device(d).__iadd__(1)

    x, step = array_of([0.0]), Step(body)
    for _ in range(5):
        step.run(x)
    assert_holds(x, [5])


@dataclasses.dataclass
class Settings:
    target: Array
    values: dict


def test_whatever_changes_in_the_arguments_is_seen():
    step = Step(lambda stream, settings: settings.target.fill(settings.values["a"][0]))
    x, y = array_of(np.ones(2)), array_of(np.ones(2))
    settings = Settings(x, {"a": [0.0]})
    targets = [x, y, x[1:], Array.share(x.capsule, "i8")]
    for target in targets:
        for value in (0.0, -0.0, 2, np.float32(3), np.float32(4), True):
            settings.target, settings.values["a"][0] = target, value
            for _ in range(3):
                target.fill(9)
                step.run(settings)
                assert target.read()[-1].tobytes() == target.dtype.type(value).tobytes()


class Tagged(list):
    pass


@pytest.mark.parametrize("make", [lambda: Settings(None, {}), Tagged])
def test_an_attribute_that_is_no_field_or_item_is_seen(make):
    x, settings = Array(1), make()
    step = Step(lambda stream, settings: x.fill(settings.dt))
    for settings.dt in range(5):
        step.run(settings)
        assert_holds(x, [settings.dt])


@pytest.mark.parametrize(
    "body",
    [
        lambda stream, arrays, settings: arrays.reverse(),
        lambda stream, arrays, settings: setattr(settings, "target", arrays[1]),
        lambda stream, arrays, settings: settings.values.update(time=1.0),
    ],
)
def test_a_body_that_changes_its_arguments_is_refused(body):
    x, y, step = Array(1), Array(1), Step(body)
    for _ in range(4):
        with pytest.raises(ValueError, match="changed its arguments"):
            step.run([x, y], Settings(x, {"time": 0.0}))


def test_a_body_may_swap_and_resize_its_arguments():
    def body(stream, x, y):
        x.swap(y)
        x.resize(len(x) + 1)

    x, y, step = Array(1), Array(10), Step(body)
    for _ in range(4):
        step.run(x, y)
    assert (len(x), len(y)) == (3, 12)


@unchecked
def test_a_swap_of_single_numbers_replays():
    x, y, before = array_of(1.0), array_of(2.0), replays()
    step = Step(lambda stream: x.swap(y))
    for _ in range(7):
        step.run()
    assert (float(x), replays() - before) == (2, 5)


def test_a_new_shape_of_the_same_size_is_seen():
    x = array_of(np.zeros((2, 3)))
    step = Step(lambda stream: x[0].fill(1))
    for _ in range(3):
        step.run()
    x.resize((3, 2))
    x.fill(0)
    step.run()
    assert x.read().sum() == 2


@pytest.mark.parametrize("argument", [np.ones(1), object(), [print]])
def test_an_argument_that_cannot_be_compared_is_refused(argument):
    with pytest.raises(TypeError, match="cannot tell"):
        Step(lambda stream, argument: None).run(argument)


def test_a_body_returns_nothing():
    with pytest.raises(TypeError, match="returned a value"):
        Step(lambda stream: 0).run()


@pytest.mark.parametrize("failing_call", [1, 2])
@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_exception_comes_through_after_the_work_before_it(error, failing_call):
    x, runs = array_of([0.0]), []

    def body(stream):
        temporary = Array(1)  # the traceback keeps this
        temporary.fill(1)
        cmbuffer.copy_all([(x, temporary, "sum")])
        if len(runs) == failing_call:
            raise error("from the body")

    step = Step(body)
    with pytest.raises(error, match="from the body"):
        for run in range(failing_call):
            runs.append(run)
            step.run()
    assert gc.isenabled()
    runs.clear()
    step.run()
    assert_holds(x, [failing_call + 1])


@needs_sim  # elsewhere it would also interrupt PyTorch and CuPy as they switch streams
@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_an_interrupt_at_any_call_comes_through_and_spoils_no_later_run(earlier_runs):
    def interrupt(frame, event, argument):
        if next(calls) == fatal_call:
            raise KeyboardInterrupt

    x = Array(1)
    for fatal_call in itertools.count():
        step, calls = Step(lambda stream: x.fill(1)), itertools.count()
        for _ in range(earlier_runs):
            step.run()
        try:
            sys.settrace(interrupt)
            step.run()
            sys.settrace(None)
        except KeyboardInterrupt:
            assert gc.isenabled() and cmbuffer._core.current_body() is None
        else:
            assert next(calls) <= fatal_call
            break
        x.fill(0)
        step.run()
        assert_holds(x, [1])


def test_what_a_body_makes_ends_with_it():
    x, kept = array_of([0.0]), []

    def body(stream):
        kept.append(Array(1))
        kept[-1].fill(1)
        x[...] = kept[-1]

    step = Step(body)
    for _ in range(3):
        step.run()
    for array in kept:
        with pytest.raises(ValueError, match="has ended with it"):
            array.read()
    assert_holds(x, [1])


def test_a_body_that_cannot_be_recorded_is_called_and_may_run_a_step():
    inner = Step(add)

    def on_the_host(stream, x):
        inner.run(x, 1.0)
        with x.host("rw") as a:
            a *= 2

    x, step, before = array_of([0.0]), Step(on_the_host), replays()
    for _ in range(4):
        step.run(x)
    assert_holds(x, [30])
    assert replays() == before


@pytest.mark.skipif(not CHECKING, reason="needs checking mode")
def test_checking_mode_finds_a_value_that_is_not_an_argument():
    x, captured = Array(1), [1.0]
    step = Step(lambda stream: x.fill(captured[0]))
    step.run()
    captured[0] = 2.0
    with pytest.raises(cmbuffer.Error, match="other work"):
        step.run()
