cdef struct Point:
    double x
    double y

ctypedef Point* Points
