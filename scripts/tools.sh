# shellcheck shell=bash
# Sourced by the other scripts. Each `need_*` function gets a tool, or says exactly what to install.

LIT_VERSION=23.1.8
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep

die() {
    echo "$*" >&2
    exit 2
}

# need_package PACKAGE COMMAND...: installs the Debian package unless the command succeeds. Only root installs.
need_package() {
    local package=$1
    shift
    "$@" >/dev/null 2>&1 && return
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        die "$package is missing. On Debian or Ubuntu, run: sudo apt-get install $package"
    fi
    echo "Installing $package" >&2
    [ -n "${package_lists_are_fresh-}" ] || apt-get update -qq >&2
    package_lists_are_fresh=yes
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$package" >&2
    "$@" >/dev/null || die "$package is installed, but this still fails: $*"
}

need_build_tools() {
    command -v cargo >/dev/null || die "cargo is missing. Install Rust 1.95 or later: https://rustup.rs"
    need_package build-essential command -v g++
    need_package git command -v git
    need_package bubblewrap command -v bwrap
}

# Leaves in $lockstep the binary that LOCKSTEP names, or else a new release build. $project is the checkout.
# shellcheck disable=SC2034,SC2154
need_release_binary() {
    need_build_tools
    if [ -z "${LOCKSTEP-}" ]; then
        (cd "$project" && cargo build --release --locked >&2)
        LOCKSTEP=${CARGO_TARGET_DIR:-$project/target}/release/lockstep
    fi
    lockstep=$(realpath -e "$LOCKSTEP")
}

# need_python_package NAME VERSION: leaves its directory in $python_package.
need_python_package() {
    python_package=$cache/$1-$2
    # A worker's jobs see only the system's directories, so they need the system's Python.
    need_package python3 test -x /usr/bin/python3
    [ -d "$python_package" ] && return
    need_package python3-pip python3 -m pip --version
    echo "Installing $1 $2 into $python_package" >&2
    rm -rf "$python_package.new"
    python3 -m pip install --quiet --target "$python_package.new" "$1==$2" >&2
    mv "$python_package.new" "$python_package"
}

# Leaves in $lit_home a directory that works wherever it is copied, and puts its lit on PATH.
need_lit() {
    need_python_package lit "$LIT_VERSION"
    lit_home=$python_package
    cat >"$lit_home/bin/lit.$$" <<'PYTHON'
#!/usr/bin/python3
import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
from lit.main import main

if __name__ == "__main__":
    main()
PYTHON
    chmod 755 "$lit_home/bin/lit.$$"
    mv "$lit_home/bin/lit.$$" "$lit_home/bin/lit"
    export PATH=$lit_home/bin:$PATH
}

# need_npm_packages NAME MANIFESTS: installs what that directory's lock file lists, into $node_modules.
need_npm_packages() {
    local directory
    directory=$cache/$1-$(cksum <"$2/package-lock.json" | cut -d' ' -f1)
    need_package npm command -v npm
    if [ ! -d "$directory" ]; then
        echo "Installing $1 into $directory" >&2
        mkdir -p "$directory.new"
        cp "$2/package.json" "$2/package-lock.json" "$directory.new"
        (cd "$directory.new" && npm ci --silent --ignore-scripts --no-audit --no-fund >&2)
        mv "$directory.new" "$directory"
    fi
    node_modules=$directory/node_modules
}

# GitHub's published schemas, against which the tests check the stand-in's traffic.
need_github_schemas() {
    need_npm_packages github-schemas crates/fake-github/schemas
    export GITHUB_SCHEMAS=$node_modules
}

# need_podman DIRECTORY: a Podman whose images are in that new directory, and a registry's program for it to pull from.
need_podman() {
    [ "$(id -u)" = 0 ] || die "The container tests change users, so they have to be run as root."
    need_package podman command -v podman
    need_package runc command -v runc
    need_package docker-registry command -v docker-registry
    mkdir "$1"
    # These work where there is no systemd.
    cat >"$1/containers.conf" <<'TOML'
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
TOML
    printf '[storage]\ndriver = "overlay"\ngraphroot = "%s/images"\nrunroot = "%s/run"\noptions.overlay.skip_mount_home = "true"\n' \
        "$1" "$1" >"$1/storage.conf"
    printf '[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n' >"$1/registries.conf"
    export CONTAINERS_CONF=$1/containers.conf CONTAINERS_STORAGE_CONF=$1/storage.conf
    export CONTAINERS_REGISTRIES_CONF=$1/registries.conf
}

# Debian keeps the server's programs off PATH.
postgres_directory() {
    local initdb
    initdb=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
    [ -x "$initdb" ] || initdb=$(command -v initdb) || return
    dirname "$initdb"
}

# PostgreSQL refuses to run as root.
run_postgres() {
    local program
    program=$(postgres_directory)/$1
    shift
    if [ "$(id -u)" = 0 ]; then
        (cd / && setpriv --reuid=65534 --regid=65534 --clear-groups "$program" "$@")
    else
        "$program" "$@"
    fi
}

# start_postgres DIRECTORY: a throw-away server that listens only on a socket in that new directory.
start_postgres() {
    need_package postgresql postgres_directory
    mkdir -m 700 "$1"
    [ "$(id -u)" != 0 ] || chown 65534:65534 "$1"
    run_postgres initdb --pgdata="$1/data" --username=lockstep --auth=trust --encoding=UTF8 --no-locale --no-sync >/dev/null
    run_postgres pg_ctl start --silent --wait --pgdata="$1/data" --log="$1/log" \
        --options="-c listen_addresses= -c unix_socket_directories='$1' -c fsync=off -c max_connections=500" ||
        die "PostgreSQL did not start: $(cat "$1/log")"
    export TEST_POSTGRES_SOCKET=$1
}

stop_postgres() {
    [ ! -f "$1/data/postmaster.pid" ] || run_postgres pg_ctl stop --silent --mode=immediate --pgdata="$1/data"
}

# start_s3 DIRECTORY: a throw-away SeaweedFS with the bucket `lockstep`, on a loopback address of its own.
start_s3() {
    local weed address=127.$((RANDOM % 200 + 20)).$((RANDOM % 250)).1
    weed=$(command -v weed) || weed=$cache/seaweedfs/bin/weed
    if [ ! -x "$weed" ]; then
        command -v micromamba >/dev/null || die "weed is missing. Put SeaweedFS on PATH, or install micromamba to have it fetched."
        micromamba create --quiet --yes --prefix "$cache/seaweedfs" --channel conda-forge seaweedfs >&2
    fi
    need_package curl command -v curl
    mkdir "$1"
    echo '{"identities": [{"name": "test", "actions": ["Admin"], "credentials": [{"accessKey": "test", "secretKey": "test-key"}]}]}' >"$1/keys.json"
    "$weed" server -master.telemetry=false -ip="$address" -dir="$1" -volume.max=50 -master.volumeSizeLimitMB=256 \
        -volume.minFreeSpace=100MiB -filer.localSocket="$1/filer.socket" -s3 -s3.localSocket="$1/s3.socket" \
        -s3.port.iceberg=0 -s3.config="$1/keys.json" >"$1/log" 2>&1 &
    s3_process=$!
    export TEST_S3=http://$address:8333
    curl --silent --fail --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors --request PUT --output /dev/null \
        --aws-sigv4 aws:amz:us-east-1:s3 --user test:test-key "$TEST_S3/lockstep" || die "SeaweedFS did not start: $(tail "$1/log")"
}

# What the service's tests and benchmarks need. Leaves in $scratch a directory that is deleted at the script's end.
need_test_rig() {
    need_build_tools
    need_lit
    need_github_schemas
    bwrap --unshare-user --unshare-pid --ro-bind / / --proc /proc true ||
        die "bubblewrap cannot make a sandbox here. That takes unprivileged user namespaces; see docs/workers.md."
    scratch=$(mktemp -d)
    trap 'stop_postgres "$scratch/postgres"; [ -z "${s3_process-}" ] || kill -KILL "$s3_process"; rm -rf "$scratch"' EXIT
    # A root worker's jobs run under another account, which has to reach lit.
    cp -R "$lit_home" "$scratch/lit"
    chmod -R a+rX "$scratch"
    export TEST_LIT_HOME=$scratch/lit
}
