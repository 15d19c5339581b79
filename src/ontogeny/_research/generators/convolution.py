"""A strictly one-sided convolution, channel by channel, that reaches across the whole row."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

LONGEST_DENSE = 192

Values = Float[Tensor, "channels rows length"]


class _Toeplitz(torch.autograd.Function):
    """matrix[i, j] = taps[j − i − 1] above the diagonal. Autograd's own way back through unfold is slow."""

    @staticmethod
    def forward(context: Any, taps: Tensor) -> Float[Tensor, "channels length length"]:
        length = taps.shape[1] + 1
        return F.pad(taps, (length, 0)).unfold(1, length, 1).flip(1)

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> Tensor:
        """In lines that are one longer than the matrix's, each of its diagonals is a column."""
        length = slopes.shape[1]
        return slopes.triu(1).flatten(1)[:, :-1].view(-1, length - 1, length + 1).sum(1)[:, 1:length]


class Convolution:
    """For short rows a matrix product beats the FFT."""

    def __init__(self, taps: Float[Tensor, "channels length-1"]) -> None:
        self.length = length = taps.shape[1] + 1
        self.dense = length <= LONGEST_DENSE
        if self.dense:
            self.kernel = _Toeplitz.apply(taps)
        else:
            self.kernel = torch.fft.rfft(F.pad(taps, (1, 0)), 2 * length)[:, None]

    def of_earlier(self, values: Values) -> Values:
        """out[j] = Σ_{δ ≥ 1} taps[δ − 1] · values[j − δ]"""
        return torch.bmm(values, self.kernel) if self.dense else self._by_fft(values, self.kernel)

    def of_later(self, values: Values) -> Values:
        """out[j] = Σ_{δ ≥ 1} taps[δ − 1] · values[j + δ]"""
        if not self.dense:
            return self._by_fft(values, self.kernel.conj())
        # The result lies in memory as the values do: by row, or by site.
        return values @ self.kernel.mT if values.is_contiguous() else (self.kernel @ values.mT).mT

    def _by_fft(self, values: Values, spectrum: Tensor) -> Values:
        size = 2 * self.length
        return torch.fft.irfft(torch.fft.rfft(values, size) * spectrum, size)[..., : self.length]
