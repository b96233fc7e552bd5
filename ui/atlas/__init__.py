"""The print layout of the atlas, and its PDF export."""
