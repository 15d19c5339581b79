"""The three kinds of model. Each takes its dropout rate last, and ends in a layer named `head`."""

import torch
from torch import nn


class Mlp(nn.Module):
    def __init__(self, inputs, width, outputs, dropout=0.0):
        super().__init__()
        self.body = nn.Sequential(
            nn.Flatten(),
            nn.Linear(inputs, width),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Dropout(dropout),
        )
        self.head = nn.Linear(width, outputs)

    def forward(self, x):
        return self.head(self.body(x))


def _convolution(inputs, outputs, stride=1):
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]


class ResidualBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(*_convolution(width, width), *_convolution(width, width)[:2])
        self.relu = nn.ReLU()

    def forward(self, x):
        return self.relu(x + self.layers(x))


class ResNet(nn.Module):
    """For images of 13 to 16 pixels a side."""

    def __init__(self, channels, outputs, dropout=0.0):
        super().__init__()
        self.body = nn.Sequential(
            *_convolution(channels, 8, 2),
            *_convolution(8, 16, 2),
            ResidualBlock(16),
            nn.Flatten(),
            nn.Dropout(dropout),
        )
        self.head = nn.Linear(16 * 16, outputs)

    def forward(self, x):
        return self.head(self.body(x))


class Transformer(nn.Module):
    """A causal language model with one block of two heads."""

    def __init__(self, vocabulary, length, dropout=0.0, width=32):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.dropout, self.head = nn.Dropout(dropout), nn.Linear(width, vocabulary)

    def forward(self, ids):
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        q, k, v = self.qkv(self.norms[0](x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.dropout(self.mix(attended.transpose(1, 2).flatten(2)))
        x = x + self.dropout(self.mlp(self.norms[1](x)))
        return self.head(self.norms[2](x))


class Lora(nn.Module):
    """A linear layer with a low-rank update that starts at zero."""

    def __init__(self, base, rank=4):
        super().__init__()
        self.base_layer = base
        self.lora_A = nn.Linear(base.in_features, rank, bias=False)
        self.lora_B = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, x):
        return self.base_layer(x) + self.lora_B(self.lora_A(x))


def with_lora(model):
    """Wraps every linear layer of the model."""
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, Lora(child))
    return model
