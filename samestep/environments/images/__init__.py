"""An image for each framework: building it, running workers in it, and running it by itself."""
