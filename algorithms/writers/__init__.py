"""Writers from arrays to output files and layers."""
