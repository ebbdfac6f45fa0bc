"""Figures for a paper. They are drawn without pyplot, so they need no display and change no global setting."""
