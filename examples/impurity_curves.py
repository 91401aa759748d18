"""Entropy and Gini impurity of two classes, as one class's share goes from none to all."""

import matplotlib.pyplot as plt
import numpy as np

from fasttree import entropy, gini

shares = np.linspace(0, 1, 201)
_, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for measure, name in ((entropy, "entropy (bits)"), (gini, "Gini impurity")):
    values = [measure(["yes", "no"], sample_weight=[share, 1 - share]) for share in shares]
    ax.plot(shares, values, label=name, linewidth=2)
ax.set(xlabel='share of "yes"', ylabel="impurity", xlim=(0, 1), ylim=(0, 1.05))
ax.legend()
plt.savefig("impurity_curves.png")
