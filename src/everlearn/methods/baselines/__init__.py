"""The methods that MAGR and ICON are compared with, one to a file."""
