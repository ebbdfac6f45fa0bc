from detmap.analysis.comparison_result import Comparison as Comparison
