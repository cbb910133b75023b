"""Folder layouts, the cache and augmentation."""
