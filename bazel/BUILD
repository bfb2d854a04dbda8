exports_files(["clang_tidy.sh"])
