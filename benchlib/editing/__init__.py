"""The edits that `tune` makes to a kernel, the search among them, and the patch."""
