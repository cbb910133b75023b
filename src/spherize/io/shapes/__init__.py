"""Mesh files, one format a module."""
