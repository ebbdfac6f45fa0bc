"""Match detections to objects and sum the matches up."""
