from libc.stdint cimport int64_t

cdef struct Buckets:
    # The bits of a score's distance from `origin` are clipped to a range, and cut into steps of 2**shift.
    double origin
    int64_t least_bits
    int64_t most_bits
    int64_t shift

cdef struct Pairs:
    # Of all pairs of a positive and a negative row, how many have the positive above, and how many above or level.
    double above
    double not_below
    double negatives
