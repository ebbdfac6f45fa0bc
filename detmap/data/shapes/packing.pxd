# A packed mask is one row of a ragged column: four numbers that describe it, and then its body.

from libc.stdint cimport int64_t

cdef enum:  # indices in the row
    FORM
    HEIGHT
    WIDTH
    LENGTH  # of the body: characters for a string, else numbers
    BODY

cdef enum:  # forms
    POLYGONS  # for each, how many numbers it has, and then x, y, x, y, ... They have no height and width.
    COUNTS    # run lengths, column by column, starting with background
    STRING    # the same, compressed as COCO does it, eight characters in the bytes of one number

cdef inline int64_t whole(double number) noexcept nogil:
    return <int64_t>number

cdef inline const double* end_of_polygons(const double* mask) noexcept nogil:
    return mask + BODY + whole(mask[LENGTH])
