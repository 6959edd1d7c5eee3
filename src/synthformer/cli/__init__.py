"""The synthformer command."""
