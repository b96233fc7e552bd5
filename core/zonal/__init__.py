"""Zonal statistics with exact cell coverage."""
