"""The @system repository: installed libraries, found by pkg-config, and installed tools.

Something that is not installed fails only the targets that need it, so the daemon builds without
the test and lint packages.
"""

def _library(package, modules, link = True, static = False, extra_linkopts = [], without = []):
    return struct(package = package, modules = modules, link = link, static = static, extra_linkopts = extra_linkopts, without = without)

_ABSL = [
    "bits",
    "btree",
    "cleanup",
    "cord",
    "flat_hash_map",
    "flat_hash_set",
    "function_ref",
    "hash",
    "inlined_vector",
    "int128",
    "node_hash_map",
    "random_random",
    "span",
    "status",
    "statusor",
    "str_format",
    "strings",
    "synchronization",
    "time",
]

_ABSL_MODULES = ["absl_" + name for name in _ABSL]

# Even in a static link, so that the system's updates reach them.
_ALWAYS_SHARED = ["-latomic", "-lcares", "-lcrypto", "-lm", "-lrt", "-lssl", "-lz"]

_LIBRARIES = {
    "absl": _library("libabsl-dev", _ABSL_MODULES),
    "benchmark": _library("libbenchmark-dev", ["benchmark"]),
    "cli11": _library("libcli11-dev", ["CLI11"]),
    "grpc": _library("libgrpc++-dev", ["grpc++", "protobuf"]),
    "grpc_reflection": _library(
        "libgrpc++-dev",
        ["grpc++"],
        # It registers itself when loaded, so no symbol need refer to it.
        extra_linkopts = ["-Wl,--push-state,--no-as-needed", "-lgrpc++_reflection", "-Wl,--pop-state"],
    ),
    # For a short-lived client, half of whose time would go to loading some sixty libraries. It must
    # be the first of the program's deps.
    "grpc_static": _library("libgrpc++-dev", _ABSL_MODULES + ["grpc++", "protobuf", "yaml-cpp"], static = True),
    # Only the module grpc++ names the libraries that gRPC itself needs.
    "grpc_static_no_tls": _library(
        "libgrpc++-dev",
        _ABSL_MODULES + ["grpc++_unsecure", "grpc++", "protobuf", "yaml-cpp"],
        static = True,
        without = ["-lgrpc++", "-lgrpc"],
    ),
    "gtest": _library("libgmock-dev", ["gmock"]),
    "gtest_main": _library("libgmock-dev", ["gmock_main"]),
    "json": _library("nlohmann-json3-dev", ["nlohmann_json"]),
    "libbpf": _library("libbpf-dev", ["libbpf"]),
    "libmnl": _library("libmnl-dev", ["libmnl"]),
    "libnl": _library("libnl-route-3-dev", ["libnl-3.0", "libnl-route-3.0"]),
    "libxdp": _library("libxdp-dev", ["libxdp"], link = False),
    "libxdp_sockets": _library("libxdp-dev", ["libxdp"]),
    "openssl": _library("libssl-dev", ["openssl"]),
    "prometheus": _library("prometheus-cpp-dev", ["prometheus-cpp-core", "prometheus-cpp-pull"]),
    "protobuf": _library("libprotobuf-dev", ["protobuf"]),
    "spdlog": _library("libspdlog-dev", ["spdlog"]),
    "sqlite": _library("libsqlite3-dev", ["sqlite3"]),
    "systemd": _library("libsystemd-dev", ["libsystemd"]),
    "yaml": _library("libyaml-cpp-dev", ["yaml-cpp"]),
}

# Target: (program, Debian package). PATH is not searched: a protoc from elsewhere would not match
# the installed libprotobuf.
_TOOLS = {
    "bpftool": ("/usr/sbin/bpftool", "bpftool"),
    "clang": ("/usr/bin/clang-19", "clang-19"),
    "clang_tidy": ("/usr/bin/clang-tidy-22", "clang-tidy-22"),
    "grpc_cpp_plugin": ("/usr/bin/grpc_cpp_plugin", "protobuf-compiler-grpc"),
    "protoc": ("/usr/bin/protoc", "protobuf-compiler"),
}

_BUILD_HEADER = """
load("@flowtier//bazel:missing.bzl", "missing")

package(default_visibility = ["//visibility:public"])
"""

_CC_LIBRARY = """
cc_library(
    name = "{name}",
    hdrs = glob(["{name}.d/**/*.h"]),
    defines = {defines},
    includes = {includes},
    linkopts = {linkopts},
    deps = {deps},
)
"""

def _missing(name, package):
    return 'missing(name = "{}", package = "{}")'.format(name, package)

def _pkg_config(ctx, option, modules):
    """Returns the distinct words that pkg-config prints, or None if a module is unknown."""
    result = ctx.execute(["pkg-config", option] + modules)
    if result.return_code != 0:
        return None
    return {word: None for word in result.stdout.replace("\n", " ").split(" ") if word}.keys()

def _library_target(ctx, name, library):
    if not ctx.which("pkg-config"):
        return _missing(name, "pkg-config")
    versions = _pkg_config(ctx, "--modversion", library.modules)
    cflags = _pkg_config(ctx, "--cflags", library.modules)
    libs = _pkg_config(ctx, "--libs", library.modules)
    if None in (versions, cflags, libs):
        return _missing(name, library.package)

    # Bazel does not track /usr/include. This file keeps objects that were compiled against another
    # version of the library from being taken out of the disk cache.
    ctx.file(name + ".d/version.h", "// {}\n".format(" ".join(versions)))

    # Bazel refuses absolute include directories.
    includes = []
    for flag in cflags:
        if flag.startswith("-I"):
            includes.append("{}.d/include{}".format(name, len(includes)))
            ctx.symlink(flag[2:], includes[-1])

    libs = [flag for flag in libs if library.link and flag[:2] in ("-l", "-L") and flag not in library.without]
    linkopts = library.extra_linkopts
    deps = []
    if library.static:
        archives = [flag for flag in libs if flag not in _ALWAYS_SHARED] + ["-lstdc++"]
        libs = ["-Wl,--start-group,-Bstatic"] + archives + ["-Wl,-Bdynamic,--end-group"]

        # A symbol that the program exported would keep its code, and every library that that uses.
        deps = [name + ".lds"]
        ctx.file(deps[0], "{ local: *; };\n")
        linkopts = linkopts + [
            "-static-libgcc",
            "-Wl,--as-needed,-z,pack-relative-relocs",
            "-Wl,--version-script=$(location {})".format(deps[0]),
        ]
    return _CC_LIBRARY.format(
        name = name,
        defines = [flag[2:] for flag in cflags if flag.startswith("-D")],
        includes = includes,
        deps = deps,
        linkopts = linkopts + ["-Wl,--push-state,--as-needed"] + libs + ["-Wl,--pop-state"],
    )

def _tool_target(ctx, name, program, package):
    if not ctx.path(program).exists:
        return _missing(name, package)
    link = "bin/" + ctx.path(program).basename
    ctx.symlink(program, link)
    return 'filegroup(name = "{}", srcs = ["{}"])'.format(name, link)

def _system_repository_impl(ctx):
    targets = [_library_target(ctx, name, library) for name, library in _LIBRARIES.items()]
    targets += [_tool_target(ctx, name, *tool) for name, tool in _TOOLS.items()]
    ctx.file("BUILD", "\n".join([_BUILD_HEADER] + targets) + "\n")

system_repository = repository_rule(
    implementation = _system_repository_impl,
    environ = ["PKG_CONFIG_PATH"],
    local = True,  # Look again whenever the Bazel server starts.
)
