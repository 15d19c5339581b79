"""Three classifiers on the same held-out rows: is the difference real?

python examples/compare_models.py predictions.csv
ontogeny holdout predictions.csv --truth-column digit --prediction-column forest,neighbours,bayes
"""

import sys

import polars as pl
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

x, x_test, y, y_test = train_test_split(*load_digits(return_X_y=True), test_size=0.3, random_state=0)
models = {
    "forest": RandomForestClassifier(random_state=0),
    "neighbours": KNeighborsClassifier(),
    "bayes": GaussianNB(),
}
table = {"digit": y_test} | {name: model.fit(x, y).predict(x_test) for name, model in models.items()}
pl.DataFrame(table).write_csv(sys.argv[1])
