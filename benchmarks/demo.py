"""Fits one large table three ways, and draws the top of the tree: `python -m benchmarks.demo`."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn import tree

import fasttree
from benchmarks import datasets
from benchmarks.measure import timed, training_error
from benchmarks.numpy_tree import NumpyTree

N_ROWS = 400_000
MAX_DEPTH = 12
PICTURE = Path("build/demo-tree.png")


def main() -> None:
    data = datasets.cut(datasets.regression(N_ROWS))
    print(f"Fitting {N_ROWS:,} rows x 20 columns, two classes, to depth {MAX_DEPTH}\n")
    ours = fasttree.DecisionTreeClassifier(max_depth=MAX_DEPTH, n_jobs=1)
    models = {
        "fasttree": ours,
        "pure NumPy": NumpyTree(classify=True, max_depth=MAX_DEPTH),
        "scikit-learn": tree.DecisionTreeClassifier(max_depth=MAX_DEPTH, random_state=0),
    }
    print(f"{'one thread':14}{'seconds':>8}{'ratio':>8}{'training error':>16}")
    times = []
    for name, model in models.items():
        print(f"{name:14}", end="", flush=True)
        times.append(timed(partial(model.fit, data.X, data.y)))
        error = training_error(model.predict(data.X), data, classify=True)
        print(f"{times[-1]:8.2f}{times[-1] / times[0]:7.0f}x{error:16.4f}")

    fasttree.plot_tree(ours, max_depth=3)
    PICTURE.parent.mkdir(exist_ok=True)
    plt.savefig(PICTURE)
    print(f"\nThe top of fasttree's {ours.get_n_leaves():,}-leaf tree is drawn in {PICTURE}")


if __name__ == "__main__":
    main()
