from detmap.analysis.class_metrics import ap_by_size as ap_by_size
