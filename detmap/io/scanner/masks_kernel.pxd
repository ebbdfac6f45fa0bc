from detmap._utils.views cimport Text

cdef Text read_mask(Text at, double* out, Py_ssize_t* length) noexcept nogil
