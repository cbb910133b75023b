"""Generated meshes and rooms."""

from spherize.demo.furniture import write_furniture
from spherize.demo.rooms import write_rooms

__all__ = ["write_furniture", "write_rooms"]
