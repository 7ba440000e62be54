"""Cross-prompt attacks on a vision-language model."""
