"""A custom device that prints every op placed on it, and then runs it on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tfenv import eager as te


class LoggingDevice(te.CustomDevice):
    """Its tensors' `data` is a host tensor. A device elsewhere would keep a handle there."""

    def __init__(self, log: Callable[[str], object] = print) -> None:
        self._log = log

    def copy_to_device(self, tensor: te.Tensor) -> te.DeviceTensor:
        return te.DeviceTensor(self, tensor, tensor.dtype, tensor.shape)

    def copy_from_device(self, tensor: te.DeviceTensor) -> te.Tensor:
        host: te.Tensor = tensor.data
        return host

    def execute(self, op: str, inputs: tuple[te.DeviceTensor, ...], attrs: dict[str, Any]) -> Any:
        arguments = [f"{x.dtype}{list(x.shape)}" for x in inputs]
        arguments += [f"{name}={value!r}" for name, value in attrs.items()]
        self._log(f"{op}({', '.join(arguments)})")
        result = te.execute(op, *(x.data for x in inputs), **attrs)
        if isinstance(result, tuple):
            return tuple(map(self.copy_to_device, result))
        return self.copy_to_device(result)

    def summarize(self, tensor: te.DeviceTensor) -> str:
        return str(tensor.data.numpy())


def main() -> None:
    name = te.register_custom_device("LOG:0", LoggingDevice())
    weights = te.Variable([1.0, 2.0, 3.0])
    with te.GradientTape() as tape:
        with te.device(name):
            squares = te.square(weights)
        # Placed nowhere, this op follows its input to the device.
        loss = te.sum(squares)
    print("loss:", float(loss), "on", loss.device)
    print("gradient:", tape.gradient(loss, weights).tolist())


if __name__ == "__main__":
    main()
