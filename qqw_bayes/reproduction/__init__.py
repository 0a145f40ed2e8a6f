"""Recompute the figures and tables of LaFollette et al., by their method and by a fair one."""
