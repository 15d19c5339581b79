import pytest
import torch
import torch.nn.functional as F

from ontogeny._research.generators.sampled_softmax import MOST_CANDIDATES, softmax_loss


@pytest.mark.parametrize("positions", [1, 4])
def test_the_sampled_softmax_has_the_gradient_of_the_full_one(positions):
    torch.manual_seed(0)
    symbols = 4 * MOST_CANDIDATES
    features, head = torch.randn(256, 8), (0.2 * torch.randn(symbols, 8))
    bias = (-torch.arange(1.0, symbols + 1).log() + 0.3 * torch.randn(positions, symbols)).requires_grad_()
    features.requires_grad_()
    targets = torch.randint(symbols, (64, 4))
    full = F.cross_entropy(((features @ head.T).view(64, 4, -1) + bias).flatten(0, 1), targets.flatten())
    rng = torch.Generator().manual_seed(0)
    sampled = sum(softmax_loss(features, head, bias, targets, rng) for _ in range(100)) / 100
    for got, expected in zip(
        *(torch.autograd.grad(loss, [features, bias]) for loss in (sampled, full)), strict=True
    ):
        assert (got - expected).norm() < 0.03 * expected.norm()


def test_the_fused_loss_has_the_value_and_gradient_of_cross_entropy():
    torch.manual_seed(0)
    features, head, bias = (torch.randn(*shape).requires_grad_() for shape in ((12, 3), (7, 3), (1, 7)))
    targets = torch.randint(7, (4, 3))
    fused = softmax_loss(features, head, bias, targets, torch.Generator())
    plain = F.cross_entropy(features @ head.T + bias, targets.flatten())
    torch.testing.assert_close(
        *((loss, *torch.autograd.grad(loss, (features, head, bias))) for loss in (fused, plain))
    )


@pytest.mark.parametrize("symbols", [100, 2 * MOST_CANDIDATES])
def test_bfloat16_moves_the_gradient_by_under_two_percent(symbols, monkeypatch):
    torch.manual_seed(0)
    given = [torch.randn(*shape).requires_grad_() for shape in ((64, 8), (symbols, 8), (1, symbols))]
    targets = torch.randint(symbols, (16, 4))

    def gradients(rounded):
        monkeypatch.setattr(
            "ontogeny._research.generators.sampled_softmax._is_bfloat16_faster", lambda _: rounded
        )
        return torch.autograd.grad(softmax_loss(*given, targets, torch.Generator().manual_seed(0)), given)

    for rounded, exact in zip(gradients(True), gradients(False), strict=True):
        assert 0 < (rounded - exact).norm() < 0.02 * exact.norm()
