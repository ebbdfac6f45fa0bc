"""Run detmap on Windows and on ARM, both emulated on x86-64 Linux. docs/platforms.md explains how."""
