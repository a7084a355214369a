"""Runs a transformer's linear layers in eight-bit integers, which an x86 processor multiplies twice as fast or more.

Plain rounding ruins these models, since a few channels and tokens are far larger than the rest. So the inputs are first
turned by a Hadamard matrix, which spreads those channels over their neighbours, and each token gets its own scale.
"""

import platform
from typing import Any

import torch
from scipy.linalg import hadamard
from transformers.activations import GELUTanh

_BLOCK = 64
_TURN = torch.from_numpy(hadamard(_BLOCK) / _BLOCK**0.5).float()
# Without VNNI, two products are summed in 16 bits, so one side can have only seven.
_INPUT_LEVELS, _WEIGHT_LEVELS = 63, 127


def narrow(layers: Any) -> None:
    """In place, where it gains. A token's result does not depend on the others in its batch."""
    weights = next(layers.parameters())
    if (weights.device.type, weights.dtype) != ("cpu", torch.float32) or platform.machine() not in ("x86_64", "AMD64"):
        return
    for name, layer in list(layers.named_modules()):
        if type(layer) is torch.nn.Linear and not layer.in_features % _BLOCK:
            layers.set_submodule(name, _Linear(layer))
        elif isinstance(layer, GELUTanh):
            # Four times as fast as its own approximation, from which it differs by far less than the rounding does.
            layers.set_submodule(name, torch.nn.GELU())


class _Linear(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, wide: torch.nn.Linear) -> None:
        super().__init__()
        weights, steps = _in_steps(wide.weight.detach(), _WEIGHT_LEVELS)
        self._weights = torch.ops.onednn.qlinear_prepack(weights.round_().to(torch.int8), None)
        self._steps, self._zeros = steps[:, 0], torch.zeros(wide.out_features, dtype=torch.long)
        self._bias = torch.zeros(wide.out_features) if wide.bias is None else wide.bias.detach().clone()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        rows, steps = _in_steps(tokens, _INPUT_LEVELS)
        unsigned = rows.add_(_INPUT_LEVELS + 0.5).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            *(unsigned, 1.0, _INPUT_LEVELS),
            *(self._weights, self._steps, self._zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )
        return torch.addcmul(self._bias, product, steps, out=product)


def _in_steps(rows: torch.Tensor, levels: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The turned rows, each in units of its own step, and those steps."""
    turned = (rows.reshape(-1, _BLOCK) @ _TURN).view(rows.shape)
    steps = torch.maximum(turned.amax(-1, keepdim=True), -turned.amin(-1, keepdim=True)).clamp_(min=1e-12) / levels
    return turned.div_(steps), steps
