from functools import partial

import pytest
import torch
import torch.nn.functional as F
from references import assert_same_function

from spherize._conv import dense


@pytest.mark.parametrize("stride", [2, (2, 1)])
@pytest.mark.parametrize("padding", [0, 1, "valid"])
@pytest.mark.parametrize("channels", [2, 7, 8])
def test_thin_strided_pointwise_convolutions_get_the_right_gradient(channels, padding, stride):
    x = torch.randn(2, channels, 48, 4).contiguous(memory_format=torch.channels_last)
    fast, slow = (partial(conv, stride=stride, padding=padding) for conv in (dense.conv2d, F.conv2d))
    assert_same_function(fast, slow, x, torch.randn(8, channels, 1, 1))
