"""FluxML files as problems."""
