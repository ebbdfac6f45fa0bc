from detmap.ranking.resampling import CONFIDENCE, Resampler, interval

Bootstrap = Resampler
__all__ = ["CONFIDENCE", "Bootstrap", "interval"]
