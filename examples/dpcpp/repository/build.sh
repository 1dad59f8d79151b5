#!/bin/sh
# Stands in for an hour of compiling: copies the release that dpcpp-version names into the given directory.
set -eu
prefix=${1:?usage: build.sh PREFIX}
version=$(tr -d '[:space:]' <"$(dirname "$0")/dpcpp-version")
release=${DPCPP_RELEASES:?must name the directory that holds the releases}/dpcpp-$version

if [ ! -x "$release/bin/icpx" ]; then
    echo "DPC++ $version is not in $DPCPP_RELEASES: install it there, or correct dpcpp-version" >&2
    exit 1
fi
mkdir -p "$prefix"
cp -RP --preserve=mode "$release/." "$prefix"
echo "Copied DPC++ $version to $prefix"
