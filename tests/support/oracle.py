"""A brute-force judge of every node of a fitted tree. It shares no code with the package."""

import math
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_array_equal

from fasttree import ID3Classifier

from exact import Sample

RELATIVE = Decimal("1e-9")  # the promised precision of a gain
NOISE = Decimal("1e-12")  # of a node's cost: what rounding may add to a gain near zero
EQUAL = Decimal("1e-14")  # closer than this is a tie in exact arithmetic, or as good as one
UNDERFLOW = Decimal("1e-300")
UNBOUNDED = Decimal("-Infinity"), Decimal("Infinity")
EXHAUSTIVE_LEVELS = 14
NO_BRANCH = 2**16 - 1


class Cut(NamedTuple):
    feature: int
    parts: list  # the rows on each branch
    gain: Decimal
    below: float | None = None  # the largest value on the left of a threshold
    missing_left: bool = False


def check_fit(model, X, y, sample_weight=None):
    """Fit `model` on a numeric array, and assert that every node is what its parameters ask.

    Its `categorical_features` must be indices or None, and its limits on rows must be counts.
    """
    Oracle(model.fit(X, y, sample_weight=sample_weight), X, y, sample_weight).check()
    return model


def assert_same_splits(tree, other, fields=("parent", "feature", "n_rows", "missing_branch")):
    for field in fields:
        assert_array_equal(tree.nodes[field], other.nodes[field], err_msg=field)
    assert_array_equal(tree.levels, other.levels)


def assert_same_tree(tree, other, rtol=0):
    """The same splits, and statistics that agree within `rtol`."""
    assert_same_splits(tree, other)
    assert_same_splits(tree, other, ("threshold", "below", "above", "saw_missing"))
    for field in ("weight", "impurity"):
        np.testing.assert_allclose(tree.nodes[field], other.nodes[field], rtol, err_msg=field)
    np.testing.assert_allclose(tree.nodes["gain"], other.nodes["gain"], rtol, rtol / 1000)
    size = np.abs(other.value).max()
    np.testing.assert_allclose(tree.value, other.value, rtol, size * rtol / 1000)


def assert_near(stored, exact, slack, what):
    is_near = abs(Decimal(stored) - exact) <= slack + UNDERFLOW
    assert stored == float(exact) or is_near, f"{what} is {stored}, not {float(exact)}"


class Oracle:
    def __init__(self, model, X, y, sample_weight=None):
        self.model, self.tree, self.nodes = model, model.tree_, model.tree_.nodes
        self.X = np.asarray(X, np.float64)
        self.is_id3 = isinstance(model, ID3Classifier)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        criterion = "entropy" if self.is_id3 else model.criterion
        self.sample = Sample(criterion, y, weights, getattr(model, "quantile", None))
        self.rows = np.flatnonzero(weights)
        self.root_cost = self.sample.cost(self.rows)
        self.least_gain = Decimal(model.min_impurity_decrease) * self.sample.weight(self.rows)
        share = Decimal(model.min_weight_fraction_leaf) * (1 - NOISE)
        self.least_weight = share * self.sample.total(self.rows)[0]
        self.nominal = model.categorical_features or ()
        signs = getattr(model, "monotonic_cst", None)
        self.signs = np.zeros(self.X.shape[1], int) if signs is None else signs
        self.is_random = getattr(model, "splitter", "best") == "random"
        self.n_drawn = getattr(model, "max_features_", self.X.shape[1])
        self.level_penalty = Decimal(0 if self.is_id3 or self.is_random else model.level_penalty)
        self.averages_unseen = getattr(model, "unseen_levels", None) == "average"
        self.offers = {}  # the gain of each node that was split or might have been

    def check(self):
        stops = self.model.apply(self.X)
        visited, pending = [], [(0, self.rows, 0, UNBOUNDED)]
        while pending:
            node, rows, depth, bounds = pending.pop()
            visited.append(node)
            try:
                self.check_statistics(node, rows, bounds)
                if self.nodes["feature"][node] < 0:
                    assert (stops[rows] == node).all(), "apply sends its rows elsewhere"
                    self.check_leaf(node, rows, depth, bounds)
                    continue
                cut = self.stored_cut(node, rows)
                self.check_split(node, rows, depth, bounds, cut)
            except AssertionError as error:
                error.add_note(f"at node {node}, depth {depth}, rows {rows.tolist()[:60]}")
                raise
            children = np.flatnonzero(self.nodes["parent"] == node)
            below = zip(children, cut.parts, self.child_bounds(cut, bounds), strict=True)
            pending += [(child, part, depth + 1, limits) for child, part, limits in below][::-1]
        if self.model.max_leaf_nodes is None:
            assert visited == list(range(len(self.nodes))), "ids are not in pre-order"
        else:
            self.check_best_first()

    # What a node stores

    def check_statistics(self, node, rows, bounds):
        record, sample = self.nodes[node], self.sample
        weight = sample.weight(rows)
        impurity = sample.cost(rows) / weight
        assert record["n_rows"] == len(rows)
        assert_near(record["weight"], weight, NOISE * weight, "weight")
        assert_near(record["impurity"], impurity, RELATIVE * impurity, "impurity")

        values = sample.values(rows)
        if sample.n_classes:
            outputs = zip(self.tree.value[node], sample.n_classes, strict=True)
            stored = np.concatenate([shares[:count] for shares, count in outputs])
            slacks = [RELATIVE * value for value in values]
        else:
            stored = self.tree.value[node, :, 0]
            sizes = abs(sample.sums[rows]).sum(axis=0)
            slacks = [NOISE * size / (sizes[0] * sample.unit) for size in sizes[1:]]
        if bounds != UNBOUNDED:
            clipped = min(max(values[-1], bounds[0]), bounds[1])
            values = [1 - clipped, clipped] if sample.n_classes else [clipped]
            slacks = [self.value_noise] * len(values)
        elif sample.is_pure(rows):
            slacks = [0] * len(values)
        if sample.has_quantiles:
            # If the quantile's share of the weight very nearly ends with a row, rounding may pick
            # either that row or the next.
            nearby = zip(values, sample.values(rows, -1), sample.values(rows, 1), strict=True)
            for output, (value, low, high) in enumerate(nearby):
                if value != (low + high) / 2 and abs(value * 2 - low - high) > slacks[output]:
                    slacks[output] += high - low
        for found, value, slack in zip(stored, values, slacks, strict=True):
            assert_near(found, value, slack, "value")

    @property
    def value_noise(self):
        return NOISE * (1 if self.sample.n_classes else Decimal(float(abs(self.sample.y).max())))

    def stored_cut(self, node, rows):
        """Apply a node's split to its rows, checking its description on the way."""
        record = self.nodes[node]
        feature = int(record["feature"])
        x = self.X[rows, feature]
        missing = np.isnan(x)
        if feature in self.nominal:
            branches = self.level_branches(node, feature, x)
        else:
            branches = (x > record["threshold"]).astype(int)
            self.check_threshold(record, x[~missing])
        branches[missing] = record["missing_branch"]
        parts = [rows[branches == branch] for branch in range(branches.max() + 1)]
        assert len(parts) > 1
        assert all(map(len, parts)), "a branch is empty"
        assert record["saw_missing"] == missing.any()
        if self.is_id3 and feature in self.nominal:
            assert record["missing_branch"] == (len(parts) - 1 if missing.any() else NO_BRANCH)
        elif self.averages_unseen and feature in self.nominal:
            assert record["missing_branch"] in {0, 1, NO_BRANCH}  # it is drawn, or rows stop here
        elif not missing.any():
            assert record["missing_branch"] == (len(parts[0]) <= len(parts[1]))
        below = None if feature in self.nominal else record["below"]
        missing_left = missing.any() and record["missing_branch"] == 0
        return Cut(feature, parts, self.sample.gain(parts), below, missing_left)

    def level_branches(self, node, feature, x):
        assert np.isnan(self.nodes["threshold"][node])
        records = self.tree.levels[self.tree.levels["node"] == node]
        levels = np.array(self.model.schema_.features[feature].levels)[records["code"]]
        assert_array_equal(levels, np.unique(x[~np.isnan(x)]))
        if self.is_id3:
            assert_array_equal(records["branch"], np.arange(len(levels)))
        return records["branch"].take(np.searchsorted(levels, x), mode="clip").astype(int)

    def check_threshold(self, record, x):
        threshold = float(record["threshold"])
        below = float(x[x <= threshold].max())
        assert record["below"] == below
        if (x <= threshold).all():
            assert np.isnan(record["above"])
            assert threshold == np.inf
            return
        above = float(x[x > threshold].min())
        assert record["above"] == above
        if math.isfinite(below) and math.isfinite(above) and not self.is_random:
            middle = below / 2 + above / 2
            assert threshold == (middle if below <= middle < above else below)

    # What else a node might have done

    def threshold_cuts(self, rows, feature):
        rows = rows[np.argsort(self.X[rows, feature], kind="stable")]
        x = self.X[rows, feature]
        n_present = np.count_nonzero(~np.isnan(x))
        ends = [end for end in range(1, n_present) if x[end - 1] < x[end]]
        layouts = [(0, ends)]
        if 0 < n_present < len(rows):
            layouts = [(0, [*ends, n_present]), (len(rows) - n_present, ends)]
        for shift, ends in layouts:
            order = np.roll(rows, shift)
            running = self.sample.sums[order].cumsum(axis=0)
            for end in ends:
                left = running[shift + end - 1]
                parts = [order[: shift + end], order[shift + end :]]
                yield parts, [left, running[-1] - left], x[end - 1], shift > 0

    def levels(self, rows, feature):
        """Each row's level, and each level's rows. NaN is a level too."""
        codes = np.unique(self.X[rows, feature], return_inverse=True)[1]
        return codes, [rows[codes == code] for code in range(codes.max() + 1)]

    def level_cuts(self, rows, feature):
        codes, groups = self.levels(rows, feature)
        totals = np.array([self.sample.total(group) for group in groups])
        n_levels = len(groups)
        if self.is_id3:
            if n_levels > 1:
                yield groups, list(totals)
            return
        if n_levels <= EXHAUSTIVE_LEVELS + np.isnan(self.X[rows, feature]).any():
            masks = np.arange(1, 2 ** (n_levels - 1))[:, None]
            subsets = ((masks >> np.arange(n_levels)) & 1) == 1
        else:  # Breiman's theorem: with one channel, a best subset is a run of the levels by mean
            means = [Decimal(total[-1]) / total[0] for total in totals]
            subsets = np.argsort(np.argsort(means)) < np.arange(1, n_levels)[:, None]
        for subset in subsets:
            sides = subset, ~subset
            yield [rows[side[codes]] for side in sides], [totals[s].sum(axis=0) for s in sides]

    def cuts(self, rows, feature, bounds):
        """Every cut of a feature that the limits clearly allow."""
        propose = self.level_cuts if feature in self.nominal else self.threshold_cuts
        return [
            Cut(feature, parts, self.sample.gain(parts, totals), *where)
            for parts, totals, *where in propose(rows, feature)
            if self.fits_limits(parts, totals) and self.is_monotonic(feature, parts, bounds, 1)
        ]

    def fits_limits(self, parts, totals):
        return (
            min(map(len, parts)) >= self.model.min_samples_leaf
            and min(total[0] for total in totals) >= self.least_weight
            and (self.sample.criterion != "poisson" or all(map(all, totals)))
        )

    def is_monotonic(self, feature, parts, bounds, strictness):
        """Values within rounding of a bound fail at `strictness` 1, and pass at -1."""
        if not self.signs[feature]:
            return True
        values = [self.sample.values(part)[-1] for part in parts]
        if self.signs[feature] < 0:
            values.reverse()
        chain = pairwise([bounds[0], *values, bounds[1]])
        return all(high - low >= strictness * self.value_noise for low, high in chain)

    def child_bounds(self, cut, bounds):
        if not self.signs[cut.feature]:
            return [bounds] * len(cut.parts)
        middle = sum(self.sample.values(part)[-1] for part in cut.parts) / 2
        lower, upper = (bounds[0], middle), (middle, bounds[1])
        return [lower, upper] if self.signs[cut.feature] > 0 else [upper, lower]

    def may_split(self, rows, depth):
        return (
            depth != self.model.max_depth
            and len(rows) >= self.model.min_samples_split
            and not self.sample.is_pure(rows)
        )

    def best_cuts(self, rows, bounds):
        """For each feature with a valid cut, those that tie for its best gain."""
        best = {}
        for feature in range(self.X.shape[1]):
            if cuts := self.cuts(rows, feature, bounds):
                top = max(cut.gain for cut in cuts)
                best[feature] = [cut for cut in cuts if cut.gain >= top * (1 - EQUAL)]
        return best

    def penalty(self, rows, feature):
        """What is taken from a feature's gain when it competes with the others."""
        if not self.level_penalty or feature not in self.nominal:
            return 0
        _, groups = self.levels(rows, feature)
        return self.level_penalty * self.sample.chance_gain(groups) if len(groups) > 2 else 0

    def merits(self, rows, best):
        return {each: cuts[0].gain - self.penalty(rows, each) for each, cuts in best.items()}

    # Verdicts

    def check_leaf(self, node, rows, depth, bounds):
        record = self.nodes[node]
        assert (record["threshold"], record["gain"], record["missing_branch"]) == (-2, 0, NO_BRANCH)
        best = self.best_cuts(rows, bounds) if self.may_split(rows, depth) else {}
        if not best or (self.is_random and self.may_draw_invalid_cuts()):
            return
        gains = [cuts[0].gain for cuts in best.values()]
        sees_best = self.n_drawn >= self.X.shape[1] and self.model.criterion != "gain_ratio"
        gain = max(gains) if sees_best else min(gains)
        if sees_best and self.level_penalty:
            # The limits on gain see the plain gain of the winner, or of any that ties with it.
            merits = self.merits(rows, best)
            top = max(merits.values())
            tied = top - EQUAL * abs(top) - NOISE * self.sample.cost(rows)
            gain = min(best[each][0].gain for each, merit in merits.items() if merit >= tied)
        if gain >= self.least_gain * (1 - EQUAL):
            assert self.model.max_leaf_nodes, f"a leaf could gain {gain:.6g}"
            self.offers[node] = gain

    def may_draw_invalid_cuts(self):
        limits = self.model.min_samples_leaf - 1, self.least_weight, self.least_gain, *self.signs
        return any(limits) or self.model.max_leaf_nodes or self.model.criterion == "poisson"

    def check_split(self, node, rows, depth, bounds, cut):
        assert self.may_split(rows, depth), "the node should be a leaf"
        assert self.fits_limits(cut.parts, [self.sample.total(part) for part in cut.parts])
        assert self.is_monotonic(cut.feature, cut.parts, bounds, -1)
        slack = RELATIVE * cut.gain + NOISE * self.sample.cost(rows)
        assert cut.gain + slack >= self.least_gain
        share = cut.gain / self.root_cost
        assert_near(self.nodes["gain"][node], share, slack / self.root_cost, "gain")
        self.offers[node] = cut.gain + slack
        if self.is_random:
            return

        best = self.best_cuts(rows, bounds)
        merits, penalty = self.merits(rows, best), self.penalty(rows, cut.feature)
        merit = cut.gain - penalty
        as_good = [feature for feature in best if merits[feature] >= merit]
        leans = self.sample.has_quantiles and self.nodes["gain"][node] == 0
        if leans:
            self.check_lean(rows, cut, {feature: best[feature] for feature in as_good})
        for rival in best.get(cut.feature, ()):
            assert rival.gain <= cut.gain + slack, f"{rival} beats {cut}"
            if cut.below is not None and not leans and rival.missing_left == cut.missing_left:
                assert rival.below >= cut.below, f"{rival} is as good as {cut}, and lower"
        if self.model.criterion == "gain_ratio":
            self.check_gain_ratio(cut, best, slack)
            return
        slack += RELATIVE * penalty
        better = [best[feature][0] for feature in best if merits[feature] > merit + slack]
        n_undrawn = max(self.X.shape[1] - self.n_drawn, 0)
        assert len(better) <= n_undrawn, f"{better} beat {cut}"
        if not (n_undrawn or leans) and (node == 0 or self.is_id3):
            assert all(cut.feature <= each for each in as_good), f"features {as_good} are as good"

    def check_lean(self, rows, cut, best):
        """A gainless cut under a quantile loss is the best for the signs of the deviations."""
        signs = self.sample.signs(rows)
        slack = Decimal("1e-8") * signs.weight(rows)
        features = best if self.n_drawn >= self.X.shape[1] else {cut.feature} & best.keys()
        for rival in (rival for feature in features for rival in best[feature]):
            assert signs.gain(rival.parts) <= signs.gain(cut.parts) + slack, f"{rival} leans more"

    def check_gain_ratio(self, cut, best, slack):
        """C4.5: the best ratio among the features that gain at least the average."""
        average = sum(cuts[0].gain for cuts in best.values()) / len(best)
        assert cut.gain + slack >= average, "the gain is below average"
        information = self.sample.split_information(cut.parts)
        for feature, cuts in best.items():
            if feature != cut.feature and cuts[0].gain >= average * (1 - EQUAL):
                ratio = min(c.gain / self.sample.split_information(c.parts) for c in cuts)
                assert ratio <= (cut.gain + slack) / information, f"{cuts[0]} beats {cut}"
                assert ratio < cut.gain / information or cut.feature < feature, "a tie went late"

    def check_best_first(self):
        parents = self.nodes["parent"]
        waiting = {0} & self.offers.keys()
        # Siblings are numbered together, when their parent is opened.
        starts = np.flatnonzero(np.diff(parents)) + 1
        assert len(set(parents[starts])) == len(starts), "siblings are apart"
        for first, end in pairwise([*starts, len(parents)]):
            waiting.remove(parents[first])
            for node in waiting:
                offer = self.offers[node] * (1 - 3 * RELATIVE) - 2 * NOISE * self.root_cost
                assert offer <= self.offers[parents[first]], f"node {node} was passed over"
            waiting |= self.offers.keys() & range(first, end)
        spare = self.model.max_leaf_nodes - np.count_nonzero(self.nodes["feature"] < 0)
        assert spare >= 0
        assert not (spare and waiting) or self.is_id3, "the leaf budget was not spent"
