"""BPF programs, embedded in C++ as libbpf skeletons."""

# `gen object` drops the DWARF that -g adds and keeps the BTF. The pragma exempts the generated
# code from warnings and lint.
_COMMAND = """
$(location @system//:clang) -target bpf -mcpu=v3 -O2 -g -Wall -Werror \
    -fno-strict-aliasing -fdebug-compilation-dir=. \
    -iquote . -iquote $(GENDIR) -idirafter /usr/include/$$(uname -m)-linux-gnu \
    -c $(location {src}) -o $(location {object}).debug
$(location @system//:bpftool) gen object $(location {object}) $(location {object}).debug
rm $(location {object}).debug
echo '#pragma GCC system_header' > $(location {header})
$(location @system//:bpftool) gen skeleton $(location {object}) name {name} >> $(location {header})
"""

def bpf_skeleton(name, src, hdrs = [], visibility = None):
    """Makes a cc_library with the header "PACKAGE/NAME.skel.h", which defines `struct NAME`.

    Args:
      name: The name of the library and of the skeleton. The object file is NAME.bpf.o.
      src: The BPF C source. Its includes start at the repository root.
      hdrs: The files that `src` includes, from any package.
      visibility: The library's visibility.
    """
    header = name + ".skel.h"
    object_file = name + ".bpf.o"
    native.genrule(
        name = name + "_generate",
        srcs = [src] + hdrs,
        outs = [header, object_file],
        cmd = _COMMAND.format(name = name, src = src, header = header, object = object_file),
        message = "Compiling BPF",
        tools = ["@system//:bpftool", "@system//:clang"],
    )
    native.cc_library(
        name = name,
        hdrs = [header],
        visibility = visibility,
        deps = ["@system//:libbpf"],
    )
