"""The loop, its checkpoints and its report."""
