"""A folder for each outside system. No connector imports another."""
