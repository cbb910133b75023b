"""Augmentation that moves a map and its target together."""
