"""The two papers' tables, redone."""
