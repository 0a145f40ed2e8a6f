"""Studies that simulate from known models, and see what fitting finds."""
