"""Models and tracers: parsed, checked and compiled to flat arrays."""
