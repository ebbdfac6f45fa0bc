from detmap.analysis.fppi import froc as froc
