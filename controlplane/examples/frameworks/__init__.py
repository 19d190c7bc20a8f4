"""One support agent, written for each framework. All work on tickets of the sandbox shop."""
