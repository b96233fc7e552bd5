"""Laboratory tables, with columns for the analyte, the unit and the qualifier."""
