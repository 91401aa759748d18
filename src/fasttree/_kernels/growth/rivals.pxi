# Each feature's best cut of one node, and the merit by which growth would rank it.
#
# From engine.pyx: find_cut, gain_ratio_of, gains_the_mean, mean_gain
# From criteria/summary.pxi: Summary, summarize, tolerance
# From criteria/scanner.pxi: Choice, no_choice
# From criteria/quantiles.pxi: plant_trees
# From search/cuts.pxi: Cut, read_threshold
# From search/methods.pxi: mark_branches, move
# From growth/planning.pxi: Plan
# From growth/partition.pxi: Division, item_size_of, list_columns
# From growth/fragments.pxi: count_nodes
# From growth/recording.pxi: write_record, write_split
# From growth/nodes.pxi: Task, examine, is_splittable, pop_node, share_gained, split
# From growth/loops.pxi: Grower

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from fasttree._kernels.runtime.scratch cimport take
from fasttree._kernels.runtime.worker cimport Scratch, Team, Worker, intp


cdef struct Contest:
    bint records_children
    intp favourite  # the feature that wins a tie, or -1
    double* merits  # of each feature


cdef int record_with_children(Task* task, Cut* cut, intp index, double cost) except -1 nogil:
    """Records a split of `task.node` and its children, and then puts its rows back.

    The depth limit makes the children leaves, so no codes are moved.
    """
    cdef const Problem* problem = task.growth.problem
    cdef Division moved
    cdef Node parent
    cdef intp i, n = task.node.n_rows
    list_columns(&task.worker, problem, &task.node, False, False, &moved)
    cdef uint64_t* copies = <uint64_t*>take(&task.worker, moved.n_columns * n, sizeof(uint64_t))
    for i in range(moved.n_columns):
        memcpy(copies + i * n, moved.columns[i], n * item_size_of(&moved, i))
    mark_branches(&task.worker, problem, &task.node, cut)
    cut.is_marked = True
    move(&task.node, &parent)
    try:
        split(task, &task.node, cut, index, cost)
        while task.waiting.size:
            pop_node(task)
            examine(task)
    finally:
        task.node = parent
    for i in range(moved.n_columns):
        memcpy(moved.columns[i], copies + i * n, n * item_size_of(&moved, i))
    return 0


cdef int record_each_feature(Task* task, void* context) except -1 nogil:
    """Records the one waiting node once for each feature, split by that feature's best cut."""
    cdef const Contest* contest = <Contest*>context
    cdef const Problem* problem = task.growth.problem
    cdef Worker* worker = &task.worker
    cdef intp n_features = problem.table.n_features, index
    cdef Choice* choices = <Choice*>take(worker, n_features, sizeof(Choice))
    cdef Summary summary
    cdef Cut cut
    cdef int32_t feature
    cdef double cost
    pop_node(task)
    summarize(worker, problem, &task.node, &summary)
    if problem.table.columns == NULL and summary.criterion.needs_ranks and not summary.is_pure:
        plant_trees(worker, &summary)  # now, so that they outlive each search's scratch memory
    cdef Scratch mark = worker.scratch
    for feature in range(n_features):
        index, choices[feature] = count_nodes(task.records), no_choice()
        cost = write_record(task.growth, task.records, &summary)
        if is_splittable(&summary) and find_cut(worker, &summary, &task.node, &feature, 1, &cut):
            choices[feature], task.gain = cut.choice, share_gained(&summary, &cut)
            read_threshold(problem, &cut)
            if contest.records_children:
                record_with_children(task, &cut, index, cost)
            else:
                write_split(problem, task.records, index, &cut, task.gain)
        worker.scratch = mark
    rate_choices(&summary, choices, n_features, contest)
    return 0


cdef void rate_choices(
    const Summary* summary, Choice* choices, intp n_features, const Contest* contest
) noexcept nogil:
    """Turns each feature's choice into a merit, which is -inf if it has no cut."""
    cdef double mean = mean_gain(choices, n_features)
    cdef Choice* choice
    cdef intp feature
    cdef bint is_eligible
    for feature in range(n_features):
        choice = choices + feature
        if choice.gain < 0:
            contest.merits[feature] = -INFINITY
            continue
        is_eligible = gains_the_mean(summary, choice, mean)
        if feature == contest.favourite:
            choice.gain += tolerance(summary, choice.gain)
        if not summary.problem.rules.gain_ratio:
            contest.merits[feature] = choice.gain - choice.penalty
        elif is_eligible:
            contest.merits[feature] = gain_ratio_of(choice.gain, choice)
        else:  # after all the others, since no output's ratio exceeds 1
            contest.merits[feature] = gain_ratio_of(choice.gain, choice) - 2 * summary.n_outputs


def cut_each_feature(Plan plan, Team team, bint records_children, intp favourite):
    """Return the bytes of a root's records for each feature, and the features' merits.

    Each root is split by its feature's best cut if there is one, and may be followed by its
    children. The plan's rules must allow one level and no more.
    """
    cdef double[::1] merits = np.empty(plan.problem.table.n_features)
    cdef Contest contest = Contest(records_children, favourite, &merits[0])
    return *Grower(plan, team).run(record_each_feature, &contest), merits.base
