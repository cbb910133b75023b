"""Map files, one format a module."""
