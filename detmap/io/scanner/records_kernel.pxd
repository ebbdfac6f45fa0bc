from libc.stdint cimport uint64_t

from detmap._utils.views cimport Text

cdef struct Column:
    Text key
    Py_ssize_t key_length
    int width        # as in `Field`
    double* numbers
    int* spans       # each row's start and length: in the text for width 0, and in `numbers` for a list or mask
    Py_ssize_t used  # how many of `numbers` are filled, for a list or mask

cdef struct KeyPrefix:
    # The text before the n-th value of the previous record, such as `, "score": `, and the field that it names.
    # Records usually repeat it exactly, so one comparison replaces parsing the key.
    uint64_t words[4]
    uint64_t masks[4]  # of the bytes of `words` that belong to the text
    Py_ssize_t length
    Column* column     # NULL if the field is not wanted
    KeyPrefix* next
