cdef struct Steps:
    # The points of a precision-recall curve at which recall rises, best score first.
    double* true_positives   # so far, this step included
    double* false_positives  # so far
    Py_ssize_t count
    double positives         # the recall's denominator
    double epsilon           # added to the precision's denominator

ctypedef const Steps* Curve

cdef double area_under(Curve curve, bint with_envelope, double* room) noexcept nogil
cdef void positives_needed(double positives, const double* recall_points, Py_ssize_t count, double* needed) noexcept nogil
cdef void sample_envelope(
    Curve curve, const double* needed, Py_ssize_t count, double* precision, int* step, Py_ssize_t stride
) noexcept nogil
cdef double mean_envelope(Curve curve, const double* recall_points, Py_ssize_t count) noexcept nogil
