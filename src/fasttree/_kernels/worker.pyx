"""Threads and memory for one fit. Python threads, because OpenMP hangs after a fork."""

from concurrent.futures import FIRST_EXCEPTION, CancelledError, wait

from fasttree._core.threads import start_pool

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport free, realloc
from libc.string cimport memset

cdef extern from *:
    """
    #if defined(__linux__)
    #include <sys/mman.h>
    #define ft_advise_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
    #else
    #define ft_advise_huge_pages(start, size)
    #endif
    """
    void advise_huge_pages "ft_advise_huge_pages"(void* start, size_t size) nogil

cdef enum:
    SMALLEST_BLOCK = 1 << 16
    HUGE_PAGES_FROM = 1 << 22
    PAGE = 4096


cdef int out_of_memory(size_t size) except -1 with gil:
    raise MemoryError(f"Unable to allocate {size:,} bytes to grow the tree.")


cdef void* reallocate(void* memory, size_t size) except NULL nogil:
    """Like `realloc`, which leaves `memory` with the caller if it fails."""
    memory = realloc(memory, size + (size == 0))
    if memory == NULL:
        out_of_memory(size)
    cdef size_t into_page = <size_t>memory % PAGE
    if size >= HUGE_PAGES_FROM:
        # Faults on small pages would cost more than the work done in them.
        advise_huge_pages(<char*>memory - into_page, size + into_page)
    return memory


cdef void* allocate(size_t size) except NULL nogil:
    return reallocate(NULL, size)


cdef inline char* block_start(Block* block) noexcept nogil:
    return <char*>((<size_t>(block + 1) + 31) >> 5 << 5)


cdef void* take_from_next_block(Worker* worker, size_t size) except NULL nogil:
    cdef Block** link = &worker.scratch.block.next if worker.scratch.block else &worker.blocks
    cdef Block* block = link[0]
    cdef size_t padded = size if CHECKED_SCRATCH else (size + 31) >> 5 << 5
    cdef size_t room = size if CHECKED_SCRATCH else max(padded, <size_t>SMALLEST_BLOCK)
    if block == NULL or CHECKED_SCRATCH or <size_t>(block.end - block_start(block)) < padded:
        block = <Block*>allocate(sizeof(Block) + 32 + room)
        block.end = block_start(block) + room
        block.next = link[0].next if link[0] else NULL
        free(link[0])
        link[0] = block
    worker.scratch = Scratch(block, block.end, block_start(block) + padded)
    return block_start(block)


cdef void dismiss(Worker* worker) noexcept nogil:
    cdef Block* block
    while worker.blocks:
        block, worker.blocks = worker.blocks, worker.blocks.next
        free(block)


cdef int poll(Worker* worker) except -1 nogil:
    with gil:
        (<Team>worker.team).check_in(worker.rows_done)
    worker.work = 0
    worker.rows_done = 0
    return 0


@cython.internal
cdef class SharedJobs:
    cdef Job job
    cdef void* context
    cdef intp next, count

    def work(self, Team team):
        cdef Worker worker
        cdef intp index
        team.enlist(&worker)
        try:
            while self.next < self.count:  # the GIL makes taking an index atomic
                index, self.next = self.next, self.next + 1
                with nogil:
                    run_job(&worker, self.job, self.context, index)
        finally:
            self.next = self.count
            dismiss(&worker)


cdef int share_jobs(Worker* worker, Job job, void* context, intp count) except -1 with gil:
    cdef Team team = <Team>worker.team
    cdef SharedJobs jobs = SharedJobs()
    jobs.job, jobs.context, jobs.count = job, context, count
    helpers = []
    try:
        for _ in range(min(team.n_idle, count - 1)):
            helpers.append(team.submit(jobs.work, (team,)))
        jobs.work(team)
    finally:
        jobs.next = count
        wait(helpers)  # `context` dies with the caller
    for helper in helpers:
        helper.result()
    return 0


cdef class Team:
    """The threads of one fit. With one thread, tasks run in the caller's."""

    def __init__(self, intp n_threads, intp parallel_above, progress):
        self.n_threads, self.parallel_above, self.progress = n_threads, parallel_above, progress
        self.tasks = []

    cdef void enlist(self, Worker* worker) noexcept:
        memset(worker, 0, sizeof(Worker))
        worker.team, worker.n_idle = <PyObject*>self, &self.n_idle
        worker.parallel_above = self.parallel_above

    cdef int check_in(self, double rows_done) except -1:
        if self.cancelled:
            raise CancelledError
        PyErr_CheckSignals()
        self.rows_done += rows_done
        if self.progress is not None:
            self.progress(self.rows_done)
        return 0

    cdef submit(self, task, tuple arguments):
        self.n_idle -= 1
        future = self.pool.submit(self._perform, task, arguments)
        self.tasks.append(future)
        return future

    def _perform(self, task, arguments):
        try:
            task(*arguments)
        finally:
            self.n_idle += 1

    def run(self, *tasks):
        """Runs each task in turn, with all that it submits, and raises the first error."""
        if self.n_threads == 1:
            for task in tasks:
                task()
            return
        self.pool, self.n_idle = start_pool(self.n_threads), self.n_threads
        try:
            for task in tasks:
                self.submit(task, ())
                self.finish_tasks()
        finally:
            self.cancelled = True
            self.pool.shutdown()
            self.tasks.clear()

    cdef finish_tasks(self):
        while self.tasks:
            # The timeout lets Ctrl-C through on Windows, and brings in newer tasks.
            for task in wait(self.tasks[:], 0.1, FIRST_EXCEPTION).done:
                self.tasks.remove(task)
                task.result()
