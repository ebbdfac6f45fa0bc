# Some rows and columns of a table. `step` is the number of values from one row to the next.
cdef struct Block:
    double* start
    Py_ssize_t rows
    Py_ssize_t columns
    Py_ssize_t step
