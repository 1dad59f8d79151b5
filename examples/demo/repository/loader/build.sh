#!/bin/sh
# Builds the loader into the given directory.
set -eu
lib=${1:?usage: build.sh LIBDIR}
source=$(dirname "$0")

mkdir -p "$lib"
cc -shared -fPIC "$source"/*.c -Wl,-soname,libur_loader.so.0,--version-script,"$source/exports.map" \
    -o "$lib/libur_loader.so.0.12.0"
ln -sf libur_loader.so.0.12.0 "$lib/libur_loader.so.0"
ln -sf libur_loader.so.0 "$lib/libur_loader.so"
