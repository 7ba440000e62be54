"""The loop and its parts. It knows no model family and no file."""
