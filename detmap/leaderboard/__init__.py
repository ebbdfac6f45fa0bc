"""Run a competition: score untrusted submissions, and rank them."""

from detmap.leaderboard.competition import Competition, Scores
from detmap.leaderboard.wording import HostError

__all__ = ["Competition", "HostError", "Scores"]
