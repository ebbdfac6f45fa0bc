from libc.stdint cimport uint64_t

from detmap._utils.intrinsics cimport load_word

cdef struct Entry:
    uint64_t key
    int row
    int payload  # whatever else the caller wants moved with the row

ctypedef Entry* Entries

cdef inline uint64_t sort_key(double value, bint descending) noexcept nogil:
    # Maps a float to an unsigned integer that rises in the wanted order. -0.0 ties with 0.0.
    cdef uint64_t bits = load_word(&value)
    return (-bits if bits >> 63 else bits | <uint64_t>1 << 63) ^ -<uint64_t>descending

cdef inline Py_ssize_t count_above(const double* falling, Py_ssize_t count, double score) noexcept nogil:
    # Counts those of `count` falling numbers that are above the score. It takes no branch, since none is predictable.
    cdef Py_ssize_t above = 0, left = count + 1, half
    while left > 1:
        half = left >> 1
        above += half & -<Py_ssize_t>(falling[above + half - 1] > score)
        left -= half
    return above

cdef void sort_rows(int* rows, Py_ssize_t count, const double* values, bint descending, Entries room) noexcept nogil
cdef void sort_entries(Entries entries, Py_ssize_t count, Entries spare) noexcept nogil
