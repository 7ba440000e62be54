"""Scoring of saved files through stock models. Only this declares success."""
