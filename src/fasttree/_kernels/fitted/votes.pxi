# What the node at which a row stops adds to the row's sums.

cdef enum:
    NARROW_WIDTH = 2  # up to which adding a node's every value is quickest
    SEVERAL = 255  # in place of a sole column


cdef struct NodeVotes:
    const double* values  # a row for each node
    # Most leaves hold just one class. Its column takes one addition, and the values are not read.
    const uint8_t* sole_columns  # for each node; or NULL


cdef uint8_t sole_column(const double* value, Py_ssize_t width) noexcept nogil:
    """The place of a 1 among zeros, or SEVERAL."""
    cdef Py_ssize_t column, n_others = 0, found = SEVERAL
    for column in range(width):
        n_others += value[column] != 0
        found = column if value[column] == 1 else found
    return found if n_others == 1 else SEVERAL


cdef inline void add_row(
    double* sums, const double* value, Py_ssize_t width, double scale
) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(width):
        sums[column] += scale * value[column]


cdef inline void add_vote(
    double* sums, NodeVotes votes, Py_ssize_t node, Py_ssize_t width, double scale
) noexcept nogil:
    if votes.sole_columns and votes.sole_columns[node] != SEVERAL:
        sums[votes.sole_columns[node]] += scale
    else:
        add_row(sums, votes.values + node * width, width, scale)


cdef void add_votes(
    double* sums, NodeVotes votes, const Py_ssize_t* nodes, Py_ssize_t n_rows, Py_ssize_t width,
    double scale
) noexcept nogil:
    """Adds one tree's votes to some rows of sums. The narrow widths get loops of their own."""
    cdef Py_ssize_t row
    if width == 1:
        for row in range(n_rows):
            add_row(sums + row, votes.values + nodes[row], 1, scale)
    elif width == 2:
        for row in range(n_rows):
            add_row(sums + 2 * row, votes.values + 2 * nodes[row], 2, scale)
    else:
        for row in range(n_rows):
            add_vote(sums + row * width, votes, nodes[row], width, scale)
