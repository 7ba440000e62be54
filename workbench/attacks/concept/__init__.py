"""Concept-guided attacks."""
