"""The threads of one fit. They are Python's, because OpenMP hangs after a fork."""

from concurrent.futures import FIRST_EXCEPTION, CancelledError, wait
from contextlib import suppress

from fasttree._core.threads import start_pool

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport free
from libc.string cimport memset

# Waiting in short spells lets Ctrl-C through on Windows, and brings in newer tasks.
cdef const double SECONDS_PER_WAIT = 0.1


cdef void dismiss(Worker* worker) noexcept nogil:
    """Frees all of a worker's scratch memory."""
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
    """Jobs from which each thread that works on them takes the next."""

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
    """Runs jobs on this thread and the idle ones, and returns when all have stopped."""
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
    """A pool of threads that lives for one `with` block. With one thread there is no pool."""

    def __init__(self, intp n_threads=1, intp parallel_above=0, progress=None):
        self.n_threads, self.parallel_above, self.progress = n_threads, parallel_above, progress
        self.tasks = []

    def __enter__(self):
        if self.n_threads > 1:
            self.pool, self.n_idle = start_pool(self.n_threads), self.n_threads
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Cancel what is running, and wait until no thread touches the caller's memory."""
        self.cancelled |= self.pool is not None
        while self.pool is not None:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C must not free it under them
                self.pool.shutdown()
                self.pool = None
        self.tasks.clear()

    def run(self, task, *arguments):
        """Run a task, with all that it submits, and raise the first error."""
        if self.pool is None:
            task(*arguments)
            return
        try:
            self.submit(task, arguments)
            while self.tasks:
                for future in wait(self.tasks[:], SECONDS_PER_WAIT, FIRST_EXCEPTION).done:
                    self.tasks.remove(future)
                    future.result()
        except BaseException:
            self.stop()
            raise

    cdef int run_job(self, Job job, void* context) except -1:
        """Runs one job as a task, without the GIL. It may share its work with idle threads."""
        cdef SharedJobs jobs = SharedJobs()
        jobs.job, jobs.context, jobs.count = job, context, 1
        self.run(jobs.work, self)
        return 0

    cdef void enlist(self, Worker* worker) noexcept:
        memset(worker, 0, sizeof(Worker))
        worker.team, worker.n_idle = <PyObject*>self, &self.n_idle
        worker.parallel_above = self.parallel_above

    cdef int check_in(self, double rows_done) except -1:
        """Raises if the fit is to stop, and otherwise reports its progress."""
        if self.cancelled:
            raise CancelledError
        PyErr_CheckSignals()
        self.rows_done += rows_done
        if self.progress is not None:
            self.progress(self.rows_done)
        return 0

    cdef submit(self, task, tuple arguments):
        self.n_idle, self.n_tasks = self.n_idle - 1, self.n_tasks + 1
        future = self.pool.submit(self._perform, task, arguments)
        self.tasks.append(future)
        return future

    def _perform(self, task, arguments):
        try:
            task(*arguments)
        finally:
            self.n_idle += 1
