"""Serving with Triton Inference Server: `repository` writes models, and `python_backend` runs them."""
