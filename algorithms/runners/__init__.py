"""The code that runs each algorithm, named after its wrapper."""
