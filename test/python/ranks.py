"""Halos and migration on any number of ranks: mpirun -n 6 python -m mpi4py ranks.py"""

import runpy
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

import cmbuffer

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
cmbuffer.pick_device(world)


def blocks_of_unequal_sizes(ndim, order):
    periods = [True, False, True][:ndim]
    cartesian = world.Create_cart(MPI.Compute_dims(size, ndim), periods)
    cells = [3 * count + 1 for count in cartesian.dims]
    whole = np.arange(np.prod(cells), dtype="f8").reshape(cells)
    for axis, period in enumerate(periods):
        widths = [(2, 2) if other == axis else (0, 0) for other in range(ndim)]
        whole = np.pad(whole, widths, "wrap" if period else "symmetric")
    places = zip(cartesian.coords, cartesian.dims, strict=True)
    expected = whole[tuple(slice(3 * at, 3 * at + 7 + (at == n - 1)) for at, n in places)]

    inside = (slice(2, -2),) * ndim
    x = cmbuffer.zeros(expected.shape, order=order)
    x[inside] = expected[inside]
    boundary = ["periodic" if period else "mirror" for period in periods]
    with cmbuffer.Halo(x, 2, boundary, communicator=cartesian) as halo, halo.filling():
        pass
    np.testing.assert_array_equal(x.read(), expected)


def a_mesh():
    x = cmbuffer.asarray([[rank, 1], [0, 0]], "i8")
    with cmbuffer.Halo.indexed(x, [1], [(rank + 1) % size], [0], communicator=world) as halo:
        halo.fill()
        halo.sum()
    assert x.tolist() == [[2 * rank, 2], [(rank + 1) % size, 1]]


def particles_move(neighbours):
    left, right = (rank - 1) % size, (rank + 1) % size
    position, origin = cmbuffer.full((3, 2), rank + 0.5), cmbuffer.full(3, rank, "i2")
    destinations = cmbuffer.asarray([rank, -1, right], "int32")
    particles = cmbuffer.Columns(position, origin)
    particles.migrate(world, destinations, neighbours=[left, right] if neighbours else None)
    assert origin.tolist() == [rank, left]
    assert position.tolist() == [[rank + 0.5] * 2, [left + 0.5] * 2]


def a_mistake_on_one_rank_is_raised_on_all():
    x, ring = cmbuffer.ones(2 if rank == 0 else 4), world.Create_cart([size], periods=[True])
    with pytest.raises(ValueError, match="no room"):
        cmbuffer.Halo(x, communicator=ring)
    with pytest.raises((TypeError, ValueError), match="Create_cart"):
        cmbuffer.Halo(x, communicator=world)
    for wrong in ("world", MPI.COMM_NULL):
        with pytest.raises(TypeError, match="mpi4py"):
            cmbuffer.Halo(x, communicator=wrong)
    with pytest.raises(TypeError, match="int32"):
        cmbuffer.Columns(x).migrate(world, cmbuffer.zeros(len(x), int))
    with pytest.raises(cmbuffer.RangeError):
        cmbuffer.Columns(x).migrate(world, cmbuffer.full(len(x), size if rank == 0 else 0, "i4"))
    assert x.tolist() == [1] * (2 if rank == 0 else 4)


def a_halo_that_one_rank_drops_fails_its_neighbours_and_hangs_none():
    x, ring = cmbuffer.ones(4), world.Create_cart([size], periods=[True])
    for _ in range(3):
        cmbuffer.Halo(x, communicator=ring).fill()
    halo = cmbuffer.Halo(x, communicator=ring)
    halo.fill()
    if rank == 0:
        del halo
        return
    with pytest.raises(cmbuffer.Error, match="rank 0"), halo:
        for _ in range(size):
            halo.fill()


for order in "CF":
    for ndim in (1, 2, 3):
        blocks_of_unequal_sizes(ndim, order)
runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/python/ring.py"))
a_mesh()
particles_move(neighbours=False)
particles_move(neighbours=True)
a_mistake_on_one_rank_is_raised_on_all()
a_halo_that_one_rank_drops_fails_its_neighbours_and_hangs_none()
if rank == 0:
    print("passed on", size, "ranks")
