"""Generated meshes and rooms."""
