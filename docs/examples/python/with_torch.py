"""PyTorch and a buffer share GPU memory in both directions, on a stream of PyTorch's."""

import sys

import numpy as np
import torch

from cmbuffer import Buffer, Intent, Side, on_gpu

COUNT = 1 << 20


def keep_busy() -> None:
    """Delays what follows on the current stream, so that a missing wait would show."""
    square = torch.ones(4096, 4096, device="cuda")
    for _ in range(10):
        square.matmul(square)


def export(stream: torch.cuda.Stream) -> None:
    field = Buffer.create((COUNT,), "float32")
    np.from_dlpack(field.host(Intent.OVERWRITE))[:] = 1

    with torch.cuda.stream(stream):
        tensor = torch.from_dlpack(field.device(Intent.READ_WRITE))  # uploads on this stream
        keep_busy()
        tensor += 2
        address = tensor.data_ptr()
        del tensor  # ends the access
    assert (np.from_dlpack(field.host(Intent.READ)) == 3).all()  # waits for the stream
    assert address == field.address(Side.DEVICE)


def wrap(stream: torch.cuda.Stream) -> None:
    with torch.cuda.stream(stream):
        tensor = torch.zeros(COUNT, device="cuda")
        keep_busy()
        tensor += 5
        field = Buffer.wrap(tensor, stream.cuda_stream)
    assert (np.from_dlpack(field.host(Intent.READ)) == 5).all()
    assert field.address(Side.DEVICE) == tensor.data_ptr()


if __name__ == "__main__":
    if not on_gpu():
        print("this example needs a GPU")
        sys.exit(77)
    print(f"PyTorch {torch.__version__}, NumPy {np.__version__}")
    side_stream = torch.cuda.Stream()
    export(side_stream)
    wrap(side_stream)
    print("PyTorch shares memory both ways")
