"""Recording what the ranks were fed, and feeding all of it to one process."""
