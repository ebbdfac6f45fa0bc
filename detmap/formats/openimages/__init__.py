"""What Open Images has besides its table of boxes."""
