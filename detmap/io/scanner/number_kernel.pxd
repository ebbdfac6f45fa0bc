from detmap._utils.views cimport Text

cdef enum:
    ANY_LENGTH = 0x7FFFFFFF  # the `room` of a list that has no limit

cdef Text read_text_number(Text at, double* value) noexcept nogil
cdef Text read_json_number(Text at, double* value) noexcept nogil
cdef Text read_list(Text at, double* out, Py_ssize_t room, Py_ssize_t* length) noexcept nogil
