# Build rules, and the parts of ./dev.

exports_files(["setup.sh"])
