from libc.stdint cimport int64_t, uint32_t

from detmap._utils.views cimport Counts, Floats, FloatTable, Text

cpdef enum Flaw:
    NO_FLAW
    BAD_SIZE
    BAD_COUNTS
    ODD_POLYGON
    WILD_POLYGON
    THIN_POLYGON

cdef struct CountReader:
    Text at
    Text end
    int form
    int64_t run  # the last count of the mask's own pixels
    int64_t gap  # the last count of background, or 0 until the third count

cdef struct Extent:
    # What has been measured of a mask so far. The next run starts at `column + y`.
    int64_t column  # the index of the top pixel of a column
    int64_t y
    int64_t top
    int64_t bottom
    int64_t area

cdef class Rle:
    cdef object memory
    cdef Py_ssize_t capacity
    cdef uint32_t* edges
    cdef Py_ssize_t count

    cdef int reserve(self, Py_ssize_t count) except -1 nogil
    cdef int64_t area(self) noexcept nogil

cdef class Decoder(Rle):
    cdef Floats values
    cdef Counts start
    cdef FloatTable size
    cdef Floats known_area
    cdef Py_ssize_t row
    cdef int64_t height
    cdef int64_t width
    cdef double pixels

    cdef int load(self, Py_ssize_t row) except -1 nogil

cdef int64_t intersection(Rle first, Rle second) noexcept nogil
