"""The ranking core: order by score, count, integrate."""
