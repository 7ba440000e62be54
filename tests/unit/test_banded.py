import torch
from hypothesis import given
from hypothesis import strategies as st

from workbench.images import Size
from workbench.models.twin import Geometry, Resampler

sizes = st.builds(Size, st.integers(150, 500), st.integers(150, 500))


@given(sizes, sizes, st.sampled_from([180, 256]), st.sampled_from([1, 2, 3]))
def test_a_twin_gives_the_dense_products_values_and_gradients(first, second, resize, resample):
    torch.manual_seed(0)
    maps = [Geometry(resize, Size(224, 224), resample).resampling(size) for size in (first, second)]
    x = (0.4 + 0.2 * torch.rand(1, 3, *map(max, first, second))).requires_grad_()
    actual = Resampler(maps, torch.device("cpu"))(x, torch.tensor([1]))
    expected = maps[1].rows @ x[..., : second.height, : second.width] @ maps[1].columns.T
    upstream = torch.randn_like(expected)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, upstream)[0] for y in (actual, expected)))
