"""Authentication middleware, login routes and role checks."""
