# A function of Python's stable ABI that Cython does not declare.

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)
