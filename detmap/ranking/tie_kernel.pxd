cdef struct Pairs:
    # Of all pairs of a positive and a negative row, how many have the positive above, and how many above or level.
    double above
    double not_below
    double negatives
