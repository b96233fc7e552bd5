"""Shared parts of the algorithms: parameter definitions, arguments, settings and inputs."""
