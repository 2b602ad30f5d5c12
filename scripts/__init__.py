"""What the make targets run: a mock account, the local Lambda runtime, and generators."""
