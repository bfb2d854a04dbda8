"""libFuzzer targets."""

def fuzz_test(name, deps):
    """A fuzzer made from NAME.cc, which as a test tries a few thousand seeded inputs.

    It links only with `--config=asan`. Its source is also a library, so that the ordinary build
    compiles and lints it.

    Args:
      name: The test's name.
      deps: The source's dependencies.
    """
    native.cc_library(
        name = name + "_source",
        testonly = True,
        srcs = [name + ".cc"],
        deps = deps + ["//tests/fuzz:target"],
        alwayslink = True,
    )
    native.cc_test(
        name = name,
        args = ["-seed=1", "-runs=5000", "-max_len=2048"],
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["fuzzer", "manual"],
        deps = [name + "_source"],
    )
