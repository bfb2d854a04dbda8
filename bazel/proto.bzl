"""C++ messages and gRPC stubs from .proto files."""

def cc_grpc_proto(name, srcs, services, visibility = None):
    """Makes one cc_library of the messages and services in `srcs`.

    The calling package is the import root: "a/b.proto" is imported by that name, and C++ includes
    "a/b.pb.h" and "a/b.grpc.pb.h". They count as system headers, so warnings and lint skip them.

    Args:
      name: The library's name.
      srcs: Paths of .proto files, relative to the calling package.
      services: Those of them that define a service.
      visibility: The library's visibility.
    """
    stems = [src[:-len(".proto")] + ".pb" for src in srcs]
    stems += [src[:-len(".proto")] + ".grpc.pb" for src in services]
    headers = [stem + ".h" for stem in stems]
    sources = [stem + ".cc" for stem in stems]
    native.genrule(
        name = name + "_generate",
        srcs = srcs,
        outs = headers + sources,
        cmd = " ".join([
            "$(location @system//:protoc)",
            "--proto_path=" + (native.package_name() or "."),
            "--proto_path=/usr/include",
            "--plugin=protoc-gen-grpc=$(location @system//:grpc_cpp_plugin)",
            "--cpp_out=$(RULEDIR) --grpc_out=$(RULEDIR) $(SRCS)",
        ]),
        message = "Generating C++ from protos",
        tools = ["@system//:grpc_cpp_plugin", "@system//:protoc"],
    )
    native.cc_library(
        name = name,
        srcs = sources,
        hdrs = headers,
        copts = ["-w"],
        includes = ["."],
        visibility = visibility,
        deps = ["@system//:grpc", "@system//:protobuf"],
    )
