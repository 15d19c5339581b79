"""Train a perceptron on grey images of 28 × 28 with Lightning.

python examples/train_with_lightning.py mnist.npz runs/mlp
ontogeny profile runs/mlp --model examples/train_with_lightning.py:build --train mnist.npz
"""

import argparse

import lightning
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from ontogeny.callbacks import LightningRecorder


def build():
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))


class System(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = build()

    def training_step(self, batch, index):
        return nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="an .npz with x_train and y_train")
    parser.add_argument("run")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()

    arrays = np.load(options.data)
    rows = TensorDataset(torch.tensor(arrays["x_train"]) / 255, torch.tensor(arrays["y_train"]).long())
    recorder = LightningRecorder(options.run, module="network")
    trainer = lightning.Trainer(
        max_epochs=options.epochs, callbacks=[recorder], logger=False, enable_checkpointing=False
    )
    trainer.fit(System(), DataLoader(rows, 128, shuffle=True))


if __name__ == "__main__":
    main()
