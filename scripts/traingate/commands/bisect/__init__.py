"""Finding the commit that broke a check, through `git bisect run`."""
