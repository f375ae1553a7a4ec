"""The winning recipe as a project that needs only its framework."""
