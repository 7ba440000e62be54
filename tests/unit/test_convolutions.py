import copy

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from workbench.models.convolutions import pack_convolutions

odd = st.sampled_from([1, 3, 5, 7])
side = st.integers(7, 20)


@given(
    st.tuples(odd, odd), st.sampled_from([1, 2]), st.booleans(), st.lists(st.tuples(side, side), min_size=2, max_size=2)
)
def test_packed_convolutions_give_the_stock_values_and_gradients(kernel, stride, bias, sizes):
    torch.manual_seed(0)
    stock = nn.Sequential(nn.Conv2d(3, 10, kernel, stride, (kernel[0] // 2, kernel[1] // 2), bias=bias))
    packed = copy.deepcopy(stock).requires_grad_(False)
    pack_convolutions(packed)
    assert not isinstance(packed[0], nn.Conv2d)
    for size in (sizes[0], *sizes, *sizes[::-1]):
        x = torch.randn(2, 3, *size, requires_grad=True)
        expected, actual = stock(x), packed(x)
        upstream = torch.randn_like(expected)
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
        gradients = [torch.autograd.grad(y, x, upstream)[0] for y in (actual, expected)]
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
