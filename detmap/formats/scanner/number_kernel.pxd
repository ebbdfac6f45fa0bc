from detmap.views cimport Text

cdef Text read_number(Text at, bint as_json, double* value) noexcept nogil
