cdef struct Buckets:
    # The float32 bits of a score's distance from `origin` are cut into steps of 2**shift, from `least_bits` on.
    double origin
    int least_bits
    int most_bits
    int shift
