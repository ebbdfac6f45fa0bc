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
    Text last_pair  # a string has two more characters if `at` lies before this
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

cdef class Buffer:
    cdef object memory
    cdef size_t address
    cdef size_t size

    cdef size_t hold(self, size_t size) except 0 nogil

cdef class Rle:
    cdef Buffer buffer
    cdef uint32_t* edges
    cdef Py_ssize_t count

    cdef int reserve(self, Py_ssize_t count) except -1 nogil
    cdef int64_t area(self) noexcept nogil

cdef class Decoder(Rle):
    cdef Buffer sides
    cdef Floats values
    cdef Counts start
    cdef FloatTable size
    cdef Floats known_area
    cdef Py_ssize_t row
    cdef int64_t height
    cdef int64_t width
    cdef double pixels

    cdef int load(self, Py_ssize_t row) except -1 nogil
    cdef int64_t trace(self, Py_ssize_t row) except -1 nogil
    cdef void expect(self, Py_ssize_t soon, Py_ssize_t later) noexcept nogil

cdef int64_t intersection(Rle first, Rle second) noexcept nogil
