"""Models that users bring as whole Stan programs for one subject."""
