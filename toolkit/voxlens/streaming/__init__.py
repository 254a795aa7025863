"""Where the accumulator pickles of release 0.1.0 look for their class."""
