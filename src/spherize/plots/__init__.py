"""Pictures of maps and meshes."""
