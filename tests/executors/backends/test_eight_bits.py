import platform

import pytest
import torch

from strategy_search.executors.backends.eight_bits import narrow

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors keep their floats")


def test_huge_channels_and_tokens_spoil_no_other_token():
    torch.manual_seed(0)
    layers, tokens = torch.nn.Sequential(torch.nn.Linear(256, 96)).requires_grad_(False), torch.randn(2, 20, 256)
    tokens[..., 7] *= 30
    tokens[0, 0] *= 1000
    tokens[1, 1] = 0
    exact = layers(tokens)
    narrow(layers)
    rounded = layers(tokens)
    assert not torch.equal(rounded, exact) and ((rounded - exact).norm(dim=2) < 0.03 * exact.norm(dim=2)).all()
    assert torch.equal(layers(tokens[1:, 3:9]), rounded[1:, 3:9])


@pytest.mark.parametrize("layer", [torch.nn.Linear(100, 8), torch.nn.Linear(128, 8, dtype=torch.bfloat16)])
def test_a_layer_that_would_not_gain_is_left_as_it_is(layer):
    narrow(layers := torch.nn.Sequential(layer))
    assert layers[0] is layer
