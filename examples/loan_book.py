"""From a frame of loans, through a report and an edit, to SQL. The loans are simulated."""

import sqlite3
from contextlib import closing
from datetime import date

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import fasttree

random, n = np.random.default_rng(0), 20_000
loans = pd.DataFrame(
    {
        "score": random.normal(690, 50, n).round(),
        "income": np.where(random.random(n) < 0.1, np.nan, random.integers(15, 120, n) * 1000),
        "purpose": random.choice(["car", "home", "business", "debts"], n),
        "customer_since": random.choice(pd.date_range("2015-01-01", "2024-12-31").date, n),
    }
)
risk = np.where(
    loans["score"] < 644,
    np.where(loans["purpose"].isin(["business", "debts"]), 0.3, 0.1),
    np.where(loans["customer_since"] > date(2023, 6, 30), 0.06, 0.015),
) * np.where(loans["income"] > 40_000, 1, 1.5)
outcome = np.where(random.random(n) < risk, "default", "repaid")
X, X_new, y, y_new = train_test_split(loans, outcome, random_state=0)

tree = fasttree.DecisionTreeClassifier(min_samples_leaf=200, smoothing=100)
search = fasttree.TreeSearchCV(tree, scoring="neg_log_loss", select="1se")
model = search.fit(X, y).best_estimator_
plt.figure(figsize=(6.4, 3.8), layout="constrained")
fasttree.plot_pruning(search)
plt.savefig("pruning.png")
print(fasttree.leaf_report(model, X_new, y_new, event="default"), end="\n\n")
print(*fasttree.competing_splits(model, X, y, node=0)[:2], sep="\n", end="\n\n")
policy = model.with_split(X, y, node=0, feature="score", threshold=645)
policy = policy.pruned(nodes=[2]).refreshed(loans, outcome)
print(fasttree.export_rules(policy, event="default"), end="\n\n")

applicant = {"score": 625, "income": None, "purpose": "debts", "customer_since": "2019-05-17"}
print(fasttree.explain(policy, applicant), end="\n\n")
plt.figure()
fasttree.plot_tree(policy, event="default", highlight=applicant, impurity=False)
plt.savefig("tree.png")

fasttree.save(policy, "policy.json")
sql = fasttree.export_sql(fasttree.load("policy.json"), output="probability", class_label="default")
with closing(sqlite3.connect(":memory:")) as database:
    loans.to_sql("loans", database)
    in_sql = [rate for (rate,) in database.execute(f"SELECT {sql} FROM loans")]
n_equal = np.isclose(in_sql, policy.predict_proba(loans)[:, 0], rtol=1e-15, atol=0).sum()
print(f"SQLite agrees with predict_proba on {n_equal} of {n} loans")
