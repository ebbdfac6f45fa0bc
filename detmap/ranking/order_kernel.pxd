from libc.stdint cimport uint64_t

cdef struct Entry:
    uint64_t key
    int row

ctypedef Entry* Entries

cdef void sort_rows(int* rows, Py_ssize_t count, const double* values, bint descending, Entries room) noexcept nogil
