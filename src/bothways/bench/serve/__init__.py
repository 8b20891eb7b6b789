"""`bothways bench serve`: what callers of a real server get, by the wall clock."""
