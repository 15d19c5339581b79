"""The whole penalty path against scikit-learn's LogisticRegressionCV.

    python -m benchmarks.head [IMAGES.npz]

Both get the same float64 features and threads. LogisticRegressionCV keeps its 10 penalties and 5 folds,
scores them by log loss, and has enough iterations to converge. A file adds 256 random ReLU features of it.
"""

import sys
import time
import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from ontogeny._stats.heads.fit import fit_head
from ontogeny._stats.heads.losses import loss_for


def timed(work):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return result, min(times)


def compare(title, x, y, rows):
    classes = y.max() + 1
    head, own = timed(lambda: fit_head(x[:rows], loss_for(y[:rows], classes)))
    oracle, other = timed(
        lambda: LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000).fit(x[:rows], y[:rows])
    )
    losses = loss_for(y[rows:], classes).values(head.scores(x[rows:]))
    print(
        f"{title}: {own:.2f} s against {other:.2f} s, {other / own:.1f} times "
        f"as fast; held-out loss {losses.mean():.4f} "
        f"± {losses.std() / len(losses) ** 0.5:.4f} against "
        f"{log_loss(y[rows:], oracle.predict_proba(x[rows:])):.4f}"
    )


def main():
    warnings.simplefilter("ignore", FutureWarning)
    rng, (x, y) = np.random.default_rng(0), load_digits(return_X_y=True)
    order = rng.permutation(len(x))
    # On problems of this size, both are fastest on one thread.
    with threadpool_limits(1):
        compare("Digits, 5 or more", x[order] / 16, 1 * (y[order] >= 5), 1000)
        compare("Digits, 10 classes", x[order] / 16, y[order], 1000)
        for path in sys.argv[1:]:
            arrays = np.load(path)
            pixels = arrays["x_train"][:6000].reshape(6000, -1) / 255
            features = np.maximum(
                pixels @ rng.normal(size=(pixels.shape[1], 256)) / pixels.shape[1] ** 0.5, 0
            )
            compare("Random features of the images", features, arrays["y_train"][:6000].astype(int), 2000)


if __name__ == "__main__":
    main()
