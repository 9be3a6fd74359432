"""Finding where a CT lies in X-rays."""
