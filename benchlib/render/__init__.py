"""Text and pictures made from a snapshot."""
