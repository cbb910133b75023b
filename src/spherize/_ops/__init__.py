"""Each operation on each grid: halos, pools and resizing."""
