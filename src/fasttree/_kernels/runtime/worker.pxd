# What one thread carries through the kernels: scratch memory, and a line to its team.
#
# Kernels run without the GIL. Those that can run out of memory or be interrupted are declared
# `except`, and take the GIL only to raise.

from cpython.object cimport PyObject
from libc.stddef cimport ptrdiff_t

ctypedef ptrdiff_t intp

cdef enum:
    WORK_BETWEEN_POLLS = 1 << 20  # cells: a few milliseconds


cdef struct Block:  # of scratch memory, which follows it
    Block* next
    char* end


cdef struct Scratch:  # a stack: assigning an earlier copy frees all that was taken since
    Block* block
    char* end
    char* top


cdef struct Worker:
    Scratch scratch
    Block* blocks
    intp work  # cells visited since the last poll
    double rows_done  # progress not yet reported
    PyObject* team
    const intp* n_idle
    intp parallel_above


# One of several independent pieces of work, which `index` tells apart.
ctypedef int (*Job)(Worker* worker, void* context, intp index) except -1 nogil


cdef class Team:
    cdef readonly intp n_tasks
    cdef intp n_threads, n_idle, parallel_above
    cdef bint cancelled
    cdef object pool, tasks, progress
    cdef double rows_done

    cdef void enlist(self, Worker* worker) noexcept
    cdef int check_in(self, double rows_done) except -1
    cdef submit(self, task, tuple arguments)
    cdef int run_job(self, Job job, void* context) except -1


cdef void dismiss(Worker* worker) noexcept nogil
cdef int poll(Worker* worker) except -1 nogil
cdef int share_jobs(Worker* worker, Job job, void* context, intp count) except -1 nogil


cdef inline int note_work(Worker* worker, intp work) except -1 nogil:
    """Counts cells visited, and every so often looks for Ctrl-C and reports progress."""
    worker.work += work
    return poll(worker) if worker.work > WORK_BETWEEN_POLLS else 0


cdef inline bint can_share(const Worker* worker, intp work) noexcept nogil:
    """Whether a thread is idle, and this many cells repay waking it."""
    return work > worker.parallel_above and worker.n_idle[0] > 0


cdef inline int run_job(Worker* worker, Job job, void* context, intp index) except -1 nogil:
    """Runs one job, and frees the scratch memory that it took."""
    cdef Scratch mark = worker.scratch
    job(worker, context, index)
    worker.scratch = mark
    return 0


cdef inline int run_jobs(
    Worker* worker, Job job, void* context, intp count, intp work
) except -1 nogil:
    """Runs independent jobs, on idle threads too if their total `work` repays waking them."""
    cdef intp index
    if count > 1 and can_share(worker, work):
        return share_jobs(worker, job, context, count)
    for index in range(count):
        run_job(worker, job, context, index)
    return 0


cdef inline intp count_groups(intp n_items, intp group_size) noexcept nogil:
    """How many groups hold the items, the last perhaps not full."""
    return (n_items + group_size - 1) // group_size
