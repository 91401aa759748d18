"""The vector loops. `setup.py` compiles this file once for each instruction set.

The screens give upper bounds on gains in float32. They decide which cuts the scanner scores, never
which cut wins. Only the portable build may be imported before `RUNNABLE` has been consulted.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, NAN, frexp, ldexp
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from fasttree._kernels.batch cimport KEY_ROW_BITS, Batch, PaddedRows
from fasttree._kernels.runtime.bits cimport count_bits
from fasttree._kernels.runtime.columns cimport Column
from fasttree._kernels.runtime.counts cimport add_count
from fasttree._kernels.runtime.hints cimport prefetch
from fasttree._kernels.runtime.worker cimport intp
from fasttree._kernels.vectors.loops cimport *
from fasttree._kernels.vectors.primitives cimport *

include "totals.pxi"
include "deviance.pxi"
include "list_screen.pxi"
include "quantile_screen.pxi"
include "rank_screen.pxi"
include "bin_screen.pxi"
include "draws.pxi"
include "list_sort.pxi"
include "rows.pxi"

cdef extern from *:
    const int FT_RUNNABLE  # a bit for each instruction set, from checks that `setup.py` writes

cdef Loops table = Loops(
    width=LANES,
    double_width=DOUBLE_LANES,
    has_network=LANES > 4,
    find_ranges=find_ranges,
    read_rows=read_rows,
    sum_terms=sum_terms,
    find_range_along=find_range_along,
    sum_terms_along=sum_terms_along,
    mark_values=mark_values,
    sort_list=sort_list,
    screen_lists=screen_lists,
    add_every_trial=add_every_trial,
    read_ranks=read_ranks,
    tally_ranks=tally_ranks,
    place_rows=place_rows,
    screen_places=screen_places,
    group_places=group_places,
    mark_places=mark_places,
    screen_bins=screen_bins,
    find_highest=find_highest,
    find_reaching=find_reaching,
    tally=tally,
    find_cells=find_cells,
    find_coded_rows=find_coded_rows,
    mark_coded_rows=mark_coded_rows,
    partition_column=partition_column,
    partition_lists=partition_lists,
)
prepare()
loops = PyCapsule_New(&table, NULL, NULL)
RUNNABLE = FT_RUNNABLE
