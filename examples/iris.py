"""A tree of depth 2 on two measurements of iris flowers, beside the regions that it cuts."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

from fasttree import DecisionTreeClassifier, export_text, plot_decision_boundary, plot_tree

iris = load_iris(as_frame=True)
X = iris.data[["sepal width (cm)", "petal length (cm)"]]
y = iris.target_names[iris.target]

model = DecisionTreeClassifier(criterion="entropy", max_depth=2).fit(X, y)
print(export_text(model))

_, (left, right) = plt.subplots(1, 2, figsize=(10, 5.2), layout="constrained")
plot_decision_boundary(model, X, y, ax=left)
plot_tree(model, ax=right)
plt.savefig("iris.png")
