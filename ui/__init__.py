"""What users see: layer styles, reports, icons and the menu."""
