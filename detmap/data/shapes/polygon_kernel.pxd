from libc.stdint cimport int64_t, uint32_t

ctypedef uint32_t* Pixels  # their indices, which go down each column in turn

cdef struct Line:
    # A side of a polygon on the fine grid, from the end with the smaller coordinate on its longer axis.
    int64_t x
    int64_t y
    int64_t steps
    double slope

cdef struct Canvas:
    int64_t height
    int64_t width
    const double* polygon  # the next one to fill
    Pixels room

cdef int64_t count_crossings(const double* mask, int64_t width) noexcept nogil
cdef Py_ssize_t rasterize(const double* mask, int64_t height, int64_t width, Pixels edges, Pixels room) noexcept nogil
