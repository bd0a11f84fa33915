"""A random forest on scikit-learn's handwritten digits, beside scikit-learn's own."""

import time

from sklearn import ensemble
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gpuensemble
from gpuensemble.backends.choice import training_backend

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
options = {"n_estimators": 500, "oob_score": True, "n_jobs": -1, "random_state": 0}
contenders = [
    ("gpuensemble", training_backend("auto", None).name, gpuensemble.RandomForestClassifier),
    ("scikit-learn", "cpu", ensemble.RandomForestClassifier),
]

print("Compiling kernels, which takes a while the first time only ...", flush=True)
gpuensemble.RandomForestClassifier(**options).fit(X_train, y_train)

print(f"\n{options['n_estimators']} trees on {len(X_train)} digits of {X.shape[1]} pixels\n")
print(f"{'library':14}{'device':8}{'accuracy':>9}{'out-of-bag':>12}{'fit time':>10}")
for library, device, kind in contenders:
    start = time.perf_counter()
    forest = kind(**options).fit(X_train, y_train)
    seconds = time.perf_counter() - start
    accuracy = forest.score(X_test, y_test)
    print(f"{library:14}{device:8}{accuracy:9.4f}{forest.oob_score_:12.4f}{seconds:8.2f} s")
