# Build rules, and the parts of ./dev.
