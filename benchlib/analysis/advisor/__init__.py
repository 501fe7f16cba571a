"""Advice: rules say what is wrong, and one ranking works out what each change would gain."""
