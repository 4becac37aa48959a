"""Schemas, the prompt, input.json and output.json, and validation."""
