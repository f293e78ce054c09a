"""What the browser is served: styles, scripts and icons. Nothing private."""
