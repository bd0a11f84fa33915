"""What AutoEnsemble costs at its default effort: one row's prediction, more rows, and memory."""

import argparse
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from sklearn import ensemble

import checkout  # noqa: F401
import gpuensemble
from contest import timed
from overheads import best_times
from problems import from_folder, generated, with_categories


def auto(problem, **options):
    kind = getattr(gpuensemble, "AutoEnsemble" + problem.task)
    return kind(device="cpu", random_state=0, **options)


def one_row(problem):
    """scikit-learn gets an array of codes, which is its fastest form."""
    coded = with_categories(problem).X
    coded = coded.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)
    forest = getattr(ensemble, "RandomForest" + problem.task)(n_jobs=-1).fit(coded, problem.y)
    rivals = [
        partial(auto(problem).fit(problem.X, problem.y).predict, problem.X_test[:1]),
        partial(forest.set_params(n_jobs=1).predict, coded[:1]),
    ]
    ours, theirs = 1e3 * best_times(rivals, 50)
    print(f"one row of {problem.name}: {ours:.2f} ms; scikit-learn's forest {theirs:.2f} ms")


def fit_in_child(n_rows, time_limit):
    """The seconds of a fit, and the peak MiB after and before it, with the kernels loaded."""
    problem = generated(n_rows, "Classifier", 1)
    model = auto(problem, time_limit=time_limit)
    model.fit(problem.X[:300], problem.y[:300])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    _, seconds = timed(model.fit, problem.X, problem.y)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of Parquet files")
    parser.add_argument("--sets", nargs="*", default=["adult", "amazon_access", "wine_quality"])
    parser.add_argument("--rows", type=int, default=50_000)
    options = parser.parse_args()
    for n_rows, limit in ((options.rows // 10, None), (options.rows, None), (options.rows, 0)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, peak, before = pool.submit(fit_in_child, n_rows, limit).result()
        which = "all members" if limit is None else "the first member"
        print(f"{n_rows:,} x 28, {which}: {seconds:.1f} s; peak {peak:.0f} MiB, from {before:.0f}")
    for problem in from_folder(options.data, options.sets):
        one_row(problem)


if __name__ == "__main__":
    main()
