"""Tunes an SVC on the handwritten digits that scikit-learn ships, and tests it."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import kernelmethods as km

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)

print(f"Digits: {len(X_train)} training rows, LIBSVM's grid, 5 folds.")
print("The first run after an install also compiles the solver, for about 20 seconds.")
search = km.GridSearch(km.SVC(), cv=5, verbose=True).fit(X_train, y_train)

print("Chosen:", ", ".join(f"{name}={value:g}" for name, value in search.best_params_.items()))
print(f"Cross-validated error: {1 - search.best_score_:.2%}")
print(f"Test error: {1 - search.score(X_test, y_test):.2%} on {len(X_test)} rows")
