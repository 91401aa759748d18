"""From a frame of text, dates and gaps, through pruning, to SQL. The customers are simulated."""

import sqlite3
from contextlib import closing
from datetime import date

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fasttree

random, n = np.random.default_rng(0), 3000
customers = pd.DataFrame(
    {
        "plan": random.choice(["free", "basic", "family", "business"], n),
        "joined": random.choice(pd.date_range("2022-01-01", periods=1000).date, n),
        "visits": np.where(random.random(n) < 0.1, np.nan, random.poisson(8, n)),
        "region": random.choice(["north", "south", "east", "west"], n),
    }
)
at_risk = np.where(
    customers["plan"].isin(["free", "basic"]),
    customers["visits"].fillna(0) < 7,
    customers["joined"] >= date(2024, 3, 1),
)
outcome = np.where(random.random(n) < np.where(at_risk, 0.75, 0.1), "quits", "stays")

search = fasttree.TreeSearchCV(fasttree.DecisionTreeClassifier(), scoring="accuracy", select="1se")
model = search.fit(customers, outcome).best_estimator_
plt.figure(figsize=(6.4, 3.8), layout="constrained")
fasttree.plot_pruning(search)
plt.savefig("pruning.png")

customer = {"plan": "basic", "joined": date(2023, 5, 17), "visits": None, "region": "east"}
print(fasttree.export_rules(model), fasttree.explain(model, customer), sep="\n\n", end="\n\n")
plt.figure()
fasttree.plot_tree(model, highlight=customer)
plt.savefig("tree.png")

fasttree.save(model, "customers.json")
expression = fasttree.export_sql(fasttree.load("customers.json"))
print(expression)
with closing(sqlite3.connect(":memory:")) as database:
    customers.to_sql("customers", database)
    in_sql = [label for (label,) in database.execute(f"SELECT {expression} FROM customers")]
print(f"SQLite agrees with predict on {(model.predict(customers) == in_sql).sum()} of {n} rows")
