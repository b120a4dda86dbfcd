"""Speaker recognition: recipes, scorers and decisions."""
