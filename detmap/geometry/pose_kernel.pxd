cdef struct Keypoint:
    # One point of an object. Distances are measured to this rectangle, which has no size if the point is labeled.
    double left
    double top
    double right
    double bottom
    double slope  # SLOPE, over the point's variance and the object's area
    Py_ssize_t index  # in the skeleton

ctypedef Keypoint* Keypoints
ctypedef const double* Pose
