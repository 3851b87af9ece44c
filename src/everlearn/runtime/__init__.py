"""What any part of the library may need: devices, workers, progress, options and files."""
