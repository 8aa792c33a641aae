"""Writing the suites behind an audit, a comparison of versions and a battery."""
