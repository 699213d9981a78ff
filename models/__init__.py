"""Presets for GGUF models."""
