"""Static SVG maps and charts, for the report and the public site. They need no script and no other file."""
