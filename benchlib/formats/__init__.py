"""One module for each file format that benchlib reads or writes."""
