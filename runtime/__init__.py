"""What every job needs while it runs: errors, progress and requests to stop."""
