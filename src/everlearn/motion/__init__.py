"""Movement as pose tools and sensors save it: one file, or one folder, for each recording."""
