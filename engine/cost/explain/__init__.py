"""Why one configuration costs what it does, and what a shape of named sizes would."""
