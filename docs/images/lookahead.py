"""Draws lookahead.png, beside this file: held-out score against leaves, greedy and lookahead."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes, load_digits, make_friedman1
from sklearn.model_selection import ShuffleSplit, cross_val_score

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    LookaheadTreeClassifier,
    LookaheadTreeRegressor,
)

GREEDY_INK, LOOKAHEAD_INK = "#777777", "#1f6fb2"
SPLITS = ShuffleSplit(8, test_size=0.3, random_state=0)
DEPTHS = range(1, 7)
LEAVES = [2**depth for depth in DEPTHS]


def draw(ax, title, score, table, greedy, lookahead):
    """One table's two curves, each with bars of one standard error."""
    for kind, label, ink in (greedy, "greedy", GREEDY_INK), (lookahead, "lookahead", LOOKAHEAD_INK):
        scores = [cross_val_score(kind(max_depth=depth), *table, cv=SPLITS) for depth in DEPTHS]
        means = [each.mean() for each in scores]
        errors = [each.std(ddof=1) / len(each) ** 0.5 for each in scores]
        ax.errorbar(LEAVES, means, errors, color=ink, marker="o", ms=4, label=label)
    ax.set_xscale("log", base=2)
    ax.set_xticks(LEAVES, map(str, LEAVES))
    ax.set(title=title, xlabel="most leaves (depths 1 to 6)", ylabel=f"held-out {score}")
    ax.grid(alpha=0.25)


def main():
    """Write the picture."""
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.7), layout="constrained")
    classifiers = DecisionTreeClassifier, LookaheadTreeClassifier
    regressors = DecisionTreeRegressor, LookaheadTreeRegressor
    friedman = make_friedman1(5000, noise=1, random_state=0)
    draw(axes[0], "Digits, 1,797 rows", "accuracy", load_digits(return_X_y=True), *classifiers)
    draw(axes[1], "Friedman's function, 5,000 rows", "R²", friedman, *regressors)
    draw(axes[2], "Diabetes, 442 noisy rows", "R²", load_diabetes(return_X_y=True), *regressors)
    axes[0].legend(frameon=False)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    main()
