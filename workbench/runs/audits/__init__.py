"""Audits: a model under many attacks and budgets, with checks on the result."""
