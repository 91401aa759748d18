"""Tries an installed fasttree with nothing but its required dependencies."""

import pickle
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris

import fasttree

package = Path(fasttree.__file__).parent
assert package.is_relative_to(sysconfig.get_path("platlib")), f"{package} is not an installed copy"
assert (package / "py.typed").exists()

X, y = load_iris(return_X_y=True)
for kind in fasttree.DecisionTreeClassifier, fasttree.ID3Classifier:
    model = pickle.loads(pickle.dumps(kind().fit(X, y)))
    assert model.score(X, y) == 1
    assert fasttree.export_text(model)
    with tempfile.TemporaryDirectory() as folder:
        fasttree.save(model, Path(folder, "tree.json"))
        assert fasttree.load(Path(folder, "tree.json")).score(X, y) == 1
assert fasttree.TreeSearchCV(fasttree.DecisionTreeClassifier()).fit(X, y).best_score_ > 0.9
forest = fasttree.RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
with tempfile.TemporaryDirectory() as folder:
    fasttree.save(forest, Path(folder, "forest.npz"))
    assert fasttree.load(Path(folder, "forest.npz")).score(X, y) == 1
assert forest.to_sklearn().score(X, y) == 1

# Large enough for bins and threads.
X = np.random.default_rng(0).standard_normal((100_000, 10), dtype=np.float32)
y = X[:, 0] * X[:, 1]
assert np.allclose(fasttree.DecisionTreeRegressor(n_jobs=2).fit(X, y).predict(X), y)
print(f"fasttree works from {package}")
