# The public names. Editors and type checkers read this file, and lazy_loader imports each name on first use.

from .calibrate import calibration as calibration
from .changes import changed_objects as changed_objects
from .class_metrics import ap_by_size as ap_by_size
from .class_metrics import mean_iou as mean_iou
from .comparison import compare as compare
from .confusion import confusion_matrix as confusion_matrix
from .error_analysis import error_types as error_types
from .fppi import froc as froc
from .image_metrics import per_image as per_image
from .image_metrics import worst_images as worst_images
from .outcome_table import outcomes as outcomes
from .slices import by_field as by_field
from .slices import weak_slices as weak_slices
from .suspect_labels import likely_bad_boxes as likely_bad_boxes
from .suspect_labels import likely_missing_labels as likely_missing_labels
from .suspect_labels import likely_wrong_classes as likely_wrong_classes
from .thresholds import at_threshold as at_threshold
from .thresholds import best_f1 as best_f1
from .thresholds import threshold_for_precision as threshold_for_precision
from .thresholds import threshold_for_recall as threshold_for_recall
