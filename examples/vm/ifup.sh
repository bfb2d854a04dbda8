#!/bin/sh
# Makes a virtual machine's tap a port for as long as the tap exists. QEMU and libvirt run it with
# the tap's name.
exec flowtier port add "$1" --may-exist --if-absent delete
