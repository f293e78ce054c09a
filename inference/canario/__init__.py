"""The pipeline of Canário et al. 2022, and its quality filters."""
