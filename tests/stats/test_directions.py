import numpy as np
import pytest

from ontogeny._research.stats.directions import predict_directions


@pytest.mark.parametrize("seed", range(3))
def test_predicted_directions_are_the_maxima_on_the_circle(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(14, 2)), np.resize([1.0, -1.0], 14)
    angles = np.linspace(0, 2 * np.pi, 100_000, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    found = predict_directions(x, y, rng)
    for sign in (1, -1):
        heights = sign * np.maximum(circle @ x.T, 0) @ y / 28
        peaks = np.flatnonzero(
            (heights > np.roll(heights, 1)) & (heights >= np.roll(heights, -1)) & (heights > 1e-9)
        )
        own = [each for each in found if each.sign == sign]
        assert all((circle[peaks] @ each.vector).max() > np.cos(1e-3) for each in own)
        assert max((each.rate for each in own), default=0) == pytest.approx(max(heights.max(), 0), abs=1e-4)
