from detmap.analysis.fppi import fppi_curve as fppi_curve
from detmap.analysis.fppi import miss_rate as miss_rate
