"""Pascal VOC: XML annotations, the devkit's tree, and its result files."""
