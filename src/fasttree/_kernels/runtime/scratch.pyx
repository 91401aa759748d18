"""Where memory comes from. A failure raises MemoryError."""

from libc.stdlib cimport free, realloc

from .worker cimport Block, Scratch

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


cdef void* allocate(intp count, size_t item_size) except NULL nogil:
    return reallocate(NULL, count * item_size)


cdef inline char* block_start(Block* block) noexcept nogil:
    return <char*>round_up(<size_t>(block + 1), 1 if CHECKED_SCRATCH else ALIGNMENT)


cdef void* take_from_next_block(Worker* worker, size_t size) except NULL nogil:
    """Moves on to the next block in the worker's chain, first replacing it if it is too small."""
    cdef Block** link = &worker.scratch.block.next if worker.scratch.block else &worker.blocks
    cdef Block* block = link[0]
    cdef size_t padded = size, room = size, misalignment = 0
    if not CHECKED_SCRATCH:
        padded, misalignment = round_up(size, ALIGNMENT), ALIGNMENT
        room = max(padded, <size_t>SMALLEST_BLOCK)
    if block == NULL or CHECKED_SCRATCH or <size_t>(block.end - block_start(block)) < padded:
        block = <Block*>allocate(1, sizeof(Block) + misalignment + room)
        block.end = block_start(block) + room
        block.next = link[0].next if link[0] else NULL
        free(link[0])
        link[0] = block
    worker.scratch = Scratch(block=block, end=block.end, top=block_start(block) + padded)
    return block_start(block)
