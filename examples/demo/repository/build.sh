#!/bin/sh
# Builds the toolchain into the given directory: the loader, the runtime that needs it, and the compiler driver.
set -eu
prefix=${1:?usage: build.sh PREFIX}
source=$(dirname "$0")

sh "$source/loader/build.sh" "$prefix/lib"
mkdir -p "$prefix/bin" "$prefix/include"
cp "$source/runtime/runtime.h" "$prefix/include/"
cp "$source/driver/rtcc" "$prefix/bin/"
chmod +x "$prefix/bin/rtcc"

# The runtime names its own directory as the place of its loader, but LD_LIBRARY_PATH is searched first.
for flavour in runtime runtime-preview; do
    cc -shared -fPIC -I"$source/loader" -DFLAVOUR="\"$flavour\"" "$source"/runtime/*.c \
        -L"$prefix/lib" -lur_loader -Wl,--no-undefined,--enable-new-dtags,-rpath,\$ORIGIN \
        -o "$prefix/lib/lib$flavour.so"
done
echo "Built the toolchain in $prefix"
