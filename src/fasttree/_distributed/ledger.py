"""The searches that are under way, which stay on a worker so that the client sees only results.

A round is planned from the ledger, answered by the parts, and entered in a new ledger. Nodes are
known here by keys, and in a round by their places in its list of keys.
"""

from dataclasses import replace
from typing import NamedTuple

from fasttree._distributed.cells import Array
from fasttree._distributed.rounds import (
    Decision,
    FitSetup,
    NodeSearch,
    advance,
    first_query,
    next_query,
)
from fasttree._distributed.tallies import Answer, Query, Ranges

# A node is decided; or must be tallied again, in other units; or has so many rows in open cells.
Report = Decision | NodeSearch | int


class Ledger(NamedTuple):
    """The searches by key, with a planned round's queries or a finished one's reports."""

    searches: dict[int, NodeSearch]
    queries: dict[int, Query]
    reports: dict[int, Report]


def plan_round(
    ledger: Ledger,
    new: dict[int, NodeSearch],
    keys: list[int],
    bins: dict[int, Array],
    round_bytes: int,
    setup: FitSetup,
) -> Ledger:
    """Add the queries of as many of these nodes as one round's answers have room for."""
    searches, queries = ledger.searches | new, dict[int, Query]()
    room, n_wanted = round_bytes, sum(searches[key].n_rows for key in keys)
    for place, key in enumerate(keys):
        search = searches[key]
        if search.totals is None:
            query, n_bytes = first_query(search, bins, setup)
        else:
            allowance = round_bytes * search.n_rows // n_wanted
            search, query, n_bytes = next_query(search, allowance, round_bytes, setup)
        if n_bytes <= room or not queries:
            searches[key], queries[place], room = search, query, room - n_bytes
    return Ledger(searches, queries, {})


def enter_answers(
    ledger: Ledger, keys: list[int], answers: dict[int, Answer], setup: FitSetup
) -> Ledger:
    """Advance each search that had a query."""
    searches, reports = dict(ledger.searches), dict[int, Report]()
    for place in ledger.queries:
        result = reports[place] = advance(searches.pop(keys[place]), answers.get(place), setup)
        if isinstance(result, NodeSearch) and result.totals is not None:
            searches[keys[place]], reports[place] = replace(result, chosen={}), result.n_open_rows
    return Ledger(searches, {}, reports)


def open_ranges(ledger: Ledger, keys: list[int]) -> list[Ranges]:
    """Where the best cut of each of these nodes may still hide."""
    return [ledger.searches[key].open_ranges for key in keys]
