"""Saving models, and loading them."""
