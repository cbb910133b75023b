"""Scores that are weighted by area."""
