"""Reading users' files and arrays into checked samples. Nothing here imports torch."""
