"""Users, their credentials, and the log of what they accessed."""
