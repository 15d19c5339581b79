"""Three classifiers on the same held-out rows: is the difference real?

python examples/compare_models.py
"""

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import ontogeny

x, x_test, y, y_test = train_test_split(*load_digits(return_X_y=True), test_size=0.3, random_state=0)
models = {
    "forest": RandomForestClassifier(random_state=0),
    "neighbours": KNeighborsClassifier(),
    "bayes": GaussianNB(),
}
table = {"digit": y_test} | {name: model.fit(x, y).predict(x_test) for name, model in models.items()}
print(ontogeny.holdout(table, truth_column="digit", prediction_column=list(models), metric="accuracy"))
