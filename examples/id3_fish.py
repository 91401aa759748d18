"""ID3 learns which of five animals are fish.

The table is from Peter Harrington, Machine Learning in Action (2012).
"""

import matplotlib.pyplot as plt
import pandas as pd

from fasttree import ID3Classifier, entropy, information_gain, plot_tree

animals = pd.DataFrame({"no surfacing": [1, 1, 1, 0, 0], "flippers": [1, 1, 0, 1, 1]})
is_fish = ["yes", "yes", "no", "no", "no"]

print(f"entropy: {entropy(is_fish):.3f} bits")
for name, column in animals.items():
    print(f"gain from {name}: {information_gain(is_fish, column):.3f}")

model = ID3Classifier().fit(animals, is_fish)
print(model.to_dict())

plt.figure(figsize=(4.5, 4.5))
plot_tree(model)
plt.savefig("id3_fish.png")
