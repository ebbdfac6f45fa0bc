"""Class names that must stay text."""

NAMES = ["行人", "</script><img src=x onerror=alert(1)>", "=cmd()\x1b[2J\ud800", "_$\\frac{$ {{7*7}}", "../unused"]
