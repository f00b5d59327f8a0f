"""The published experiments, each as a script against the public API."""
