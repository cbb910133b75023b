"""Map files, one format a module."""

from spherize._old_pickles import old_names

__getattr__ = old_names(__name__)  # for pickles
