"""The field's classic tasks and models, which run as a user's whole program does."""
