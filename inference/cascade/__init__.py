"""The default and accurate profiles: cascade stages and score fusion."""
