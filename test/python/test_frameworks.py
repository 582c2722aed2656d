"""PyTorch, CuPy, JAX and Numba on a GPU. Streams are kept busy, so that a missing wait shows."""

import functools
import gc
import weakref

import numpy as np
import pytest
from support import ON_GPU, array_of, assert_holds

import cmbuffer

if not ON_GPU:
    pytest.skip("needs a GPU", allow_module_level=True)

cupy = pytest.importorskip("cupy")
COUNT = 1 << 16


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@functools.cache
def spin():
    code = 'extern "C" __global__ void spin() { '
    code += "for (long long end = clock64() + 50000000; clock64() < end;) {} }"
    return cupy.RawKernel(code, "spin")


def busy(stream):
    """Holds up a stream of any library for tens of milliseconds."""
    handle = cmbuffer._streams.handle_of(stream)
    with cmbuffer._streams.made_current(cmbuffer.Stream._borrow(handle, stream)):
        spin()((1,), (1,), ())
    return stream


def late_ones():
    """An array whose ones are still to be written, on a stream that nothing else follows."""
    x = array_of(np.zeros(COUNT, "f4"), name="late")
    x.fill(1, busy(cmbuffer.Stream()))
    return x


def assert_on_host(x, value):
    with x.host("r") as a:
        assert_holds(a, value)


# Compiling or loading a kernel takes long enough to hide a race, so each test runs twice.
twice = pytest.mark.parametrize("run", ["cold", "warm"])
named = pytest.mark.parametrize("named", ["same", "another", "none"])


def stream_for(named, current):
    return {"same": current, "another": cmbuffer.Stream(), "none": None}[named]


@twice
@named
@pytest.mark.parametrize("take", ["from_dlpack", "asarray"])
def test_cupy_works_on_its_current_stream(take, named, run):
    x, stream = late_ones(), cupy.cuda.Stream(non_blocking=True)
    with stream, x.device("rw", stream_for(named, stream)) as d:
        array = getattr(cupy, take)(d)
        array *= 2
        busy(stream)
        array += 1
        assert array.data.ptr == d.address
    assert_on_host(x, 3)


@twice
@named
@pytest.mark.parametrize("take", ["from_dlpack", "as_tensor"])
def test_pytorch_works_on_its_current_stream(torch, take, named, run):
    x, stream = late_ones(), torch.cuda.Stream()
    with torch.cuda.stream(stream), x.device("rw", stream_for(named, stream)) as d:
        tensor = (
            torch.from_dlpack(d) if take == "from_dlpack" else torch.as_tensor(d, device="cuda")
        )
        tensor *= 2
        busy(stream)
        tensor += 1
        assert tensor.data_ptr() == d.address
    assert_on_host(x, 3)


@twice
def test_two_libraries_take_turns_in_one_block(torch, run):
    x = late_ones()
    with x.device("rw") as d:
        with cupy.cuda.Stream(non_blocking=True) as stream:
            array = cupy.from_dlpack(d)
            busy(stream)
            array *= 2
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.from_dlpack(d).add_(1)
    assert_on_host(x, 3)


def test_pytorch_and_cupy_read_slices_in_fortran_order(torch):
    model = np.arange(60, dtype="f4").reshape(3, 4, 5)
    with array_of(model, order="F")[1:, ::2].device("r") as d:
        tensors = torch.from_dlpack(d), torch.as_tensor(d, device="cuda")
        for taken in (*tensors, cupy.from_dlpack(d), cupy.asarray(d)):
            assert taken.tolist() == model[1:, ::2].tolist()
        copied = cupy.from_dlpack(d, copy=True)
        assert copied.data.ptr != d.address
    assert copied.tolist() == model[1:, ::2].tolist()


@twice
def test_jax_reads_and_its_result_comes_back(run):
    jnp = pytest.importorskip("jax.numpy")
    x, y = late_ones(), cmbuffer.Array(COUNT, "f4")
    with x.device("r") as d:
        taken = jnp.from_dlpack(d)
        assert taken.unsafe_buffer_pointer() == d.address
        result = (taken * 2 + 1).block_until_ready()
    x.fill(0)
    with y.device("w") as d:
        cupy.from_dlpack(d)[...] = cupy.from_dlpack(result)
    assert_on_host(y, 3)
    with pytest.raises(BufferError, match="read-only"):
        cmbuffer.Array.wrap(result)


@functools.cache
def numba_double():
    from numba import cuda

    @cuda.jit
    def double(values):
        values[cuda.grid(1)] *= 2

    return double


@twice
@named
@pytest.mark.parametrize("take", ["argument", "as_cuda_array"])
def test_numba_launches_on_its_own_stream(take, named, run):
    cuda = pytest.importorskip("numba.cuda")
    x, stream = late_ones(), cuda.stream()
    if take == "as_cuda_array" and named == "another":
        stream = 0  # that protocol cannot tell the access of a third stream
    with x.device("rw", stream_for(named, stream)) as d:
        values = d if take == "argument" else cuda.as_cuda_array(d)
        numba_double()[COUNT // 256, 256, stream](values)
        numba_double()[COUNT // 256, 256, busy(stream)](values)
    assert_on_host(x, 4)


@twice
@pytest.mark.parametrize("take", ["from_dlpack", "asarray"])
def test_a_cupy_stream_may_be_collected_before_its_array(take, run):
    x, stream = late_ones(), cupy.cuda.Stream(non_blocking=True)
    watch = weakref.ref(stream)
    with x.device("rw") as d:
        with stream:
            array = getattr(cupy, take)(d)
            busy(stream)
            array += 1
        del stream
        gc.collect()
        assert watch() is not None
    gc.collect()
    assert watch() is None
    del array, d
    assert_on_host(x, 2)


@pytest.mark.parametrize("library", ["cupy", "cupy interface", "torch"])
def test_an_array_outlives_its_block_a_resize_and_its_buffer(torch, library):
    take = {"cupy": cupy.from_dlpack, "cupy interface": cupy.asarray, "torch": torch.from_dlpack}
    cached = cmbuffer.counters()["cached_device_bytes"]
    x = array_of(np.ones(1 << 22, "f4"))
    with x.device("rw") as d:
        stale = take[library](d)
    x.resize(1 << 24)
    x.fill(2)
    cmbuffer.trim()
    other = array_of(np.full(1 << 22, 5, "f4"))
    stale += 6
    assert_on_host(x, 2)
    del x, d
    cmbuffer.trim()
    assert float(stale.max()) == float(stale.min()) == 7
    assert_on_host(other, 5)
    del stale
    cmbuffer.trim()
    assert cmbuffer.counters()["cached_device_bytes"] <= cached


@twice
@pytest.mark.parametrize("library", ["cupy", "torch", "numba"])
def test_gpu_memory_is_wrapped_behind_its_queued_work(torch, library, run):
    stream = cmbuffer.Stream()
    with cmbuffer._streams.made_current(stream):
        source = torch.zeros(8, 4, device="cuda").T if library == "torch" else cupy.zeros((4, 8))
        busy(stream)
        source += 5
        if library == "numba":
            source = pytest.importorskip("numba.cuda").as_cuda_array(source, sync=False)
        x = cmbuffer.Array.wrap(source)
    address = source.__cuda_array_interface__["data"][0]
    del source
    assert (x.shape, x.order) == ((4, 8), "F" if library == "torch" else "C")
    assert_on_host(x, 5)
    with x.device("r") as d:
        assert d.address == address


@pytest.mark.parametrize("library", ["cupy", "cupy interface", "torch"])
@pytest.mark.parametrize("on_legacy", [True, False])
def test_a_step_replays_the_kernels_of_a_library(torch, library, on_legacy):
    take = {"cupy": cupy.from_dlpack, "cupy interface": cupy.asarray, "torch": torch.from_dlpack}
    take, xp, calls = take[library], torch if library == "torch" else cupy, []

    def body(stream, old, new, term):
        calls.append(stream.handle)
        temporary = cmbuffer.Array(old.shape, old.dtype)
        with old.device("r") as a, temporary.device("w") as b:
            xp.add(take(a), term, out=take(b))
        with temporary.device("r") as a, new.device("w") as b:
            xp.add(take(a), term, out=take(b))
        old.swap(new)

    old, new, step = late_ones(), cmbuffer.Array(COUNT, "f4"), cmbuffer.Step(body)
    stream, before = None if on_legacy else cmbuffer.Stream(), cmbuffer.counters()["step_replays"]
    for _ in range(20):
        step.run(old, new, 0.5, stream=stream)
    assert_on_host(old, 21)
    replays = cmbuffer.counters()["step_replays"] - before
    assert (len(calls), replays) == (4, 18), cmbuffer.report()
