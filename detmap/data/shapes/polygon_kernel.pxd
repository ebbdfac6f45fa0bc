from libc.stdint cimport int64_t, uint32_t

ctypedef uint32_t* Pixels  # their indices, which go down each column in turn

cdef struct Side:
    int x  # where it starts, on the fine grid
    int y
    int dx
    int dy
    int64_t first  # it crosses the columns from `first` up to `stop`
    int64_t stop
    int64_t row  # in fixed point: where it crosses the first
    int64_t step  # of `row`, from one column to the next

ctypedef Side* Sides

cdef struct Line:
    # A side of a polygon on the fine grid, from the end with the smaller coordinate on its longer axis.
    int64_t x
    int64_t y
    int64_t steps
    double slope

cdef struct Canvas:
    int64_t height
    const double* polygon  # the next one to fill
    Sides side  # its first
    Pixels room

cdef int64_t trace_sides(const double* mask, int64_t width, Sides side) noexcept nogil
cdef int64_t rasterize(const double* mask, Sides sides, int64_t height, Pixels edges, Pixels room) noexcept nogil
