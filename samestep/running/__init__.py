"""From a selection to results: environments, worker processes, measurements and their order."""
