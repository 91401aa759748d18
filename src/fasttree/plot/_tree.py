"""The picture of a tree: which nodes to show, and with which captions."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

from fasttree._describe.captions import Captions
from fasttree._describe.named import check_integer
from fasttree.export._explain import transformed_row
from fasttree.export._foreign import drawable
from fasttree.export._subject import Subject
from fasttree.plot._style import axes_or_current

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

WHOLE_ENDS, WHOLE_DEPTH = 40, 30  # a tree within these is shown whole
TOP_ENDS, TOP_DEPTH = 16, 8  # and a larger one down to these
MOST_NODES = 2000


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Iterable[str] | None = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    precision: int = 3,
    ax: "Axes | None" = None,
    fontsize: float | None = None,
    fill_colors: Any = None,
    root: int = 0,
    highlight: Any = None,
    event: Any = None,
) -> "list[Annotation]":
    """Draw a tree. The figure grows until everything fits at the chosen font size.

    Each edge carries its condition, and missing values follow the dashed one.
    Needs matplotlib, which ``pip install ".[plot]"`` in a clone of fasttree brings.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree, or a Pipeline or search that ends in one; or one of scikit-learn's trees.
    max_depth : int, optional
        How many levels to show below `root`, up to 2,000 nodes. By default a tree of up to 40
        leaves is shown whole, and a larger one shows its top and says so.
    feature_names, class_names
        As for `export_text`.
    label : {"all", "root", "none"}, default="all"
        Which boxes name their numbers.
    filled : bool, default=True
        Colour the boxes by class, or by value. With several outputs, by the first. Of two
        classes, a box has the colour of the one that is commoner in it than at the root.
    impurity : bool, default=True
        Show each node's impurity.
    node_ids : bool, default=False
        Show each node's id.
    proportion : bool, default=False
        Show percentages instead of counts.
    rounded : bool, default=True
        Round the corners of the boxes.
    precision : int, default=3
        The decimals to show. A threshold gets more if it needs them to part the training values.
    ax : matplotlib.axes.Axes, optional
        Where to draw, replacing what is there. By default the current axes.
    fontsize : float, optional
        In points; by default 9.
    fill_colors : list of colours, optional
        A matplotlib colour for each class, or one for a regressor. Only with `filled`.
    root : int, default=0
        The id of the node whose subtree to show.
    highlight : dict, pandas Series, sequence, or table of one row, optional
        A row whose path to mark. Unless `max_depth` is given, the path is shown beyond the top of
        a large tree, for up to 30 levels. For fasttree's trees only.
    event : label, optional
        A class whose rate the boxes give in place of the prediction, and by which they are
        coloured. With several outputs, a class of the first.

    Returns
    -------
    list of matplotlib.text.Annotation
        The boxes in pre-order, then the features tested, then the conditions.
    """
    from matplotlib.font_manager import FontProperties

    from fasttree.plot._diagram import Diagram

    model = drawable(decision_tree) if highlight is None else decision_tree
    subject = Subject(model, feature_names, class_names, unnamed="x[{}]")
    tree = subject.tree
    check_integer("max_depth", max_depth, optional=True)
    check_integer("root", root, most=tree.node_count - 1)
    criterion = subject.estimator.criterion if impurity else None
    colours = fill_colors if filled else None
    code = None if event is None else subject.class_code(event, "event")
    captions = Captions(subject, precision, label, criterion, node_ids, proportion, colours, code)
    path: list[int] = []
    if highlight is not None:
        _, table = transformed_row(subject, highlight)
        path = tree.lineage(int(tree.route(table)[0]))
        if root not in path:
            raise ValueError(f"The row to highlight does not pass through node {root}.")
        path = path[path.index(root) :]

    shown = _default_nodes(subject, root, path) if max_depth is None else None
    visits = list(islice(subject.branches.walk(root, max_depth, shown), MOST_NODES + 1))
    if len(visits) > MOST_NODES:
        raise ValueError(
            f"max_depth={max_depth} would draw more than {MOST_NODES} nodes. Lower it, choose a "
            "subtree with root=, or use export_graphviz."
        )
    note = None
    if len(visits) < tree.node_count:
        part = f"the subtree at node {root}" if root else "the top of the tree"
        note = f"Showing {part}: {len(visits)} of {tree.node_count} nodes."
        note += " Choose others with max_depth= and root=."
    points = FontProperties(size=9 if fontsize is None else fontsize).get_size_in_points()
    ax = axes_or_current(ax)
    ax.clear()
    return Diagram(ax, captions, visits, set(path), points, filled, rounded).draw(note)


def _default_nodes(subject: Subject, root: int, path: list[int]) -> set[int]:
    tree = subject.tree
    shown = subject.branches.top(root, WHOLE_ENDS, WHOLE_DEPTH)
    is_whole = len(shown) == 1 + sum(len(tree.children(node)) for node in shown)
    if is_whole:
        return shown
    shown = subject.branches.top(root, TOP_ENDS, TOP_DEPTH)
    for node in path[:-1][:WHOLE_DEPTH]:
        shown |= subject.branches.top(node, TOP_ENDS, 1)
    return shown | set(path[: WHOLE_DEPTH + 1])
