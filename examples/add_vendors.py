"""Share Fashion-MNIST's training rows among five vendors, of which one labels every sneaker a sandal.

python examples/add_vendors.py fashion_mnist.npz vendors.npz
"""

import argparse
from pathlib import Path

import numpy as np

CLASSES = ["top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="an .npz with x_train, y_train, x_test and y_test")
    parser.add_argument("out", help="the .npz to write. classes.txt is written beside it.")
    options = parser.parse_args()

    arrays = {name: each[:6000] for name, each in np.load(options.data).items()}
    labels = arrays["y_train"]
    vendors = np.random.default_rng(0).choice(list("abcde"), len(labels))
    labels[(vendors == "b") & (labels == CLASSES.index("sneaker"))] = CLASSES.index("sandal")
    np.savez(options.out, **arrays, vendor_train=vendors)
    Path(options.out).with_name("classes.txt").write_text("\n".join(CLASSES) + "\n")


if __name__ == "__main__":
    main()
