"""Types, errors and settings that several packages share. Imports no other package of maskmap."""
