cdef struct Event:
    # A ranked detection that overlaps some object.
    double weight
    double plain_false_positives  # before it, among the detections that overlap nothing
    int position
    int outcome
    int hits             # per threshold of the word at hand
    int false_positives  # likewise
