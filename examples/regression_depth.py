"""How depth trades bias for variance: learning curves, then a grid search."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import LearningCurveDisplay

from fasttree import DecisionTreeRegressor, TreeSearchCV, plot_decision_boundary, plot_pruning

random = np.random.default_rng(0)
X = random.uniform(0, 10, (600, 1))
y = np.sin(X[:, 0]) + X[:, 0] / 5 + random.normal(0, 0.35, len(X))

_, axes = plt.subplots(1, 4, figsize=(10, 3), sharey=True, layout="constrained")
for depth, ax in zip((2, 5, 10, 20), axes, strict=True):
    LearningCurveDisplay.from_estimator(
        DecisionTreeRegressor(max_depth=depth),
        X,
        y,
        train_sizes=np.linspace(0.1, 1, 8),
        score_name="R²",
        ax=ax,
    )
    ax.set(title=f"max_depth={depth}", xlabel="training rows")
    ax.label_outer()
plt.savefig("learning_curves.png")

grid = {"max_depth": range(2, 13), "min_samples_leaf": [1, 5, 20]}
search = TreeSearchCV(DecisionTreeRegressor(), grid, scoring="r2").fit(X, y)
print(f"{search.best_params_}: R² {search.best_score_:.3f}")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plot_pruning(search, ax=left)
plot_decision_boundary(search, X, y, feature_names=["x"], ax=right)
plt.savefig("grid_search.png")
