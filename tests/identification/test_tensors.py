"""PyTorch tensors as frames, masks and grids to forecast."""

import numpy as np
import pytest

import cagpu as ca
from tests.grids import assert_same, naive_life, soup

torch = pytest.importorskip("torch")


@pytest.fixture
def life():
    frames = [soup((60, 60))]
    for _ in range(4):
        frames.append(naive_life(frames[-1]))
    return np.array(frames)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float32"])
def test_frames_of_any_type(life, dtype):
    frames = torch.tensor(life, dtype=getattr(torch, dtype))
    frames.requires_grad_(frames.is_floating_point())
    assert ca.identify(frames).notation == "B3/S23"
    assert ca.identify(list(frames), ndim=2).notation == "B3/S23"
    assert ca.identify([frames, frames.transpose(1, 2)], ndim=2).notation == "B3/S23"


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float32"])
def test_a_forecast_of_a_tensor_is_a_tensor(life, dtype):
    frames = torch.tensor(life, dtype=getattr(torch, dtype))
    frames.requires_grad_(frames.is_floating_point())
    later = ca.identify(frames, boundary="periodic").forecast(frames[0], 4)
    assert later.dtype == frames.dtype
    assert torch.equal(later, frames[4])


@pytest.mark.parametrize("as_list", [False, True])
def test_masks(life, as_list):
    mask = torch.zeros(life.shape)
    mask[:, :25] = 1
    mask.requires_grad_()
    found = ca.identify(life, mask=list(mask) if as_list else mask, radius=1, boundary="periodic")
    assert (found.samples, found.error_rate) == (4 * 25 * 60, 0)


def test_nan_as_nodata(life):
    frames = torch.tensor(life, dtype=torch.float32)
    frames[:, :5] = torch.nan
    found = ca.identify(frames.requires_grad_(), nodata=torch.nan)
    assert found.notation == "B3/S23"
    assert_same(found.forecast(frames[0]).isnan().numpy(), frames[0].isnan().numpy())
