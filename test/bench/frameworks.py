"""Times five of the benchmark's rows in PyTorch and CuPy, and writes CSV in the same columns."""

import argparse
import csv
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cupy
import cupyx
import numpy as np
import torch

MIB = 1 << 20
GIB = 1 << 30
EDGE = 512
SLOT = 256
FACES = [(slice(None),) * axis + (layer,) for axis in range(3) for layer in (0, EDGE - 1)]
COLUMNS = "row,unit,ours,ours_spread,kind,baseline,theirs,theirs_spread,ratio,target,verdict"


@dataclass
class Case:
    row: str
    method: str
    run: Callable[[], Any]
    is_right: Callable[[Any], bool]  # Gets what `run` returned.
    runs: int
    prepare: Callable[[], Any] = lambda: None


def same(a: Any, b: Any) -> bool:
    return bool(np.array_equal(a.view(np.uint64), b.view(np.uint64)))


def scattered_writes(noise: Any) -> tuple[Any, Any]:
    slots = np.random.default_rng(1).choice(GIB // SLOT, 1000, replace=False)
    return slots, noise[: slots.size * SLOT].reshape(-1, SLOT)


def torch_cases(noise: Any) -> Iterator[Case]:
    pageable = torch.from_numpy(noise)
    device = pageable.cuda()
    target = torch.zeros_like(device)

    def pinned_like(tensor: Any) -> Any:
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)

    def is_noise(host: Any) -> bool:
        return same(host.numpy(), noise)

    yield Case("first-read", "PyTorch: cpu()", device.cpu, is_noise, 2)
    yield Case(
        "first-read",
        "PyTorch: new pinned tensor",
        lambda: pinned_like(device).copy_(device),
        is_noise,
        2,
        prepare=lambda: torch._C._host_emptyCache(),
    )

    slots, values = scattered_writes(noise)
    mirror = np.zeros((GIB // SLOT, SLOT), np.uint8)
    index, rows = torch.from_numpy(slots), torch.from_numpy(values)
    pinned_index, pinned_rows = pinned_like(index), pinned_like(rows)
    index_view, rows_view = pinned_index.numpy(), pinned_rows.numpy()

    def scatter() -> Any:
        mirror[slots] = values
        index_view[:], rows_view[:] = slots, values
        return target.view(-1, SLOT).index_copy_(
            0, pinned_index.cuda(non_blocking=True), pinned_rows.cuda(non_blocking=True)
        )

    yield Case(
        "scattered",
        "PyTorch: own list, index_copy_",
        scatter,
        lambda out: same(out[index].cpu().numpy(), values),
        200,
    )

    def temporary() -> Any:
        host = torch.empty(MIB, dtype=torch.uint8, pin_memory=True)
        host.numpy()[:] = noise[:MIB]
        return host.cuda(non_blocking=True)

    yield Case(
        "temporary",
        "PyTorch: cached pinned tensor",
        temporary,
        lambda out: torch.equal(out, device[:MIB]),
        200,
    )
    yield Case("pageable-write", "PyTorch: copy_", lambda: target.copy_(pageable), device.equal, 3)
    landing = torch.ones_like(pageable)
    yield Case("pageable-read", "PyTorch: copy_", lambda: landing.copy_(device), is_noise, 3)

    field = device.view(torch.float64).view(EDGE, EDGE, EDGE)
    packed = [pinned_like(field[face]) for face in FACES]
    yield Case(
        "faces",
        "PyTorch: copy_ of slices",
        lambda: [
            to.copy_(field[face], non_blocking=True) for to, face in zip(packed, FACES, strict=True)
        ],
        lambda out: are_faces([face.numpy() for face in out], noise),
        200,
    )


def cupy_cases(noise: Any) -> Iterator[Case]:
    device = cupy.asarray(noise)
    target = cupy.zeros_like(device)
    stream = cupy.cuda.get_current_stream()

    def is_noise(host: Any) -> bool:
        return same(host, noise)

    yield Case("first-read", "CuPy: get()", device.get, is_noise, 2)
    yield Case(
        "first-read",
        "CuPy: new pinned array",
        lambda: device.get(out=cupyx.empty_pinned(GIB, np.uint8)),
        is_noise,
        2,
        prepare=cupy.get_default_pinned_memory_pool().free_all_blocks,
    )

    slots, values = scattered_writes(noise)
    mirror = np.zeros((GIB // SLOT, SLOT), np.uint8)
    table = target.reshape(-1, SLOT)
    pinned_index, pinned_rows = cupyx.empty_like_pinned(slots), cupyx.empty_like_pinned(values)
    index, rows = cupy.asarray(slots), cupy.zeros(values.shape, np.uint8)

    def scatter() -> None:
        mirror[slots] = values
        pinned_index[:], pinned_rows[:] = slots, values
        index.set(pinned_index, stream)
        rows.set(pinned_rows, stream)
        table[index] = rows

    yield Case(
        "scattered",
        "CuPy: own list, indexed assignment",
        scatter,
        lambda _: same(table[index].get(), values),
        200,
    )

    def temporary() -> Any:
        host = cupyx.empty_pinned(MIB, np.uint8)
        host[:] = noise[:MIB]
        out = cupy.empty(MIB, np.uint8)
        out.set(host, stream)
        return out, host

    yield Case(
        "temporary",
        "CuPy: pooled pinned array",
        temporary,
        lambda out: same(out[0].get(), noise[:MIB]),
        200,
    )
    yield Case(
        "pageable-write",
        "CuPy: set()",
        lambda: target.set(noise),
        lambda _: bool(cupy.array_equal(target, device)),
        3,
    )
    landing = np.ones_like(noise)
    yield Case("pageable-read", "CuPy: get(out)", lambda: device.get(out=landing), is_noise, 3)

    field = device.view(np.float64).reshape(EDGE, EDGE, EDGE)
    packed = [cupyx.empty_pinned((EDGE, EDGE), np.float64) for _ in FACES]
    yield Case(
        "faces",
        "CuPy: get() of slices",
        lambda: [
            field[face].get(out=to, blocking=False) for to, face in zip(packed, FACES, strict=True)
        ],
        lambda _: are_faces(packed, noise),
        200,
    )


def are_faces(packed: list[Any], noise: Any) -> bool:
    field = noise.view(np.uint64).reshape(EDGE, EDGE, EDGE)
    return all(same(got, field[face]) for got, face in zip(packed, FACES, strict=True))


def measure(case: Case, synchronize: Callable[[], Any]) -> list[float]:
    """Cases with few runs are slow enough to need no warm-up."""
    warm_ups = case.runs // 10
    seconds = []
    for _ in range(warm_ups + case.runs):
        result = None
        case.prepare()
        synchronize()
        start = time.perf_counter()
        result = case.run()
        synchronize()
        seconds.append(time.perf_counter() - start)
    if not case.is_right(result):
        raise RuntimeError("wrong bytes")
    return seconds[warm_ups:]


def figures(seconds: list[float], ours: dict[str, str] | None) -> dict[str, Any]:
    low, median, high = statistics.quantiles(seconds, method="inclusive")
    line = {"theirs": f"{median:.6g}", "theirs_spread": f"{(high - low) / median:.1%}"}
    if ours:
        line |= {key: ours[key] for key in ("ours", "ours_spread")}
        line["ratio"] = f"{median / float(ours['ours']):.6g}"
    return line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", nargs="?", type=open, help="CSV from bench, for the ratios")
    ours = {
        line["row"]: line for line in csv.DictReader(parser.parse_args().ours or []) if line["ours"]
    }
    print(f"PyTorch {torch.__version__}, CuPy {cupy.__version__}", file=sys.stderr)
    output = csv.DictWriter(sys.stdout, COLUMNS.split(","), lineterminator="\n")
    output.writeheader()

    noise = np.random.default_rng(0).integers(1 << 62, size=GIB // 8).view(np.uint8)
    failed = False
    for cases, synchronize in (
        (torch_cases(noise), torch.cuda.current_stream().synchronize),
        (cupy_cases(noise), cupy.cuda.get_current_stream().synchronize),
    ):
        for case in cases:
            line = {"row": case.row, "unit": "s", "kind": "framework", "baseline": case.method}
            try:
                line |= figures(measure(case, synchronize), ours.get(case.row))
            except Exception as error:  # noqa: BLE001 (the other cases go on)
                print(f"{case.row}, {case.method}: {error!r}", file=sys.stderr)
                line["verdict"] = "failed"
                failed = True
            output.writerow(line)
            sys.stdout.flush()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
