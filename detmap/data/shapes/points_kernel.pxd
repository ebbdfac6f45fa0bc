ctypedef fused Points:
    const float[:, :, ::1]
    const double[:, :, ::1]
