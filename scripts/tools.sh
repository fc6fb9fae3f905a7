# shellcheck shell=bash
# Finds or installs the programs that tests, linters and benchmarks need. Source it, then:
#
#   provide etcd kubectl || echo "could not get one of them"
#
# A tool on PATH or in KUBEBUILDER_ASSETS is used as it is. Others are installed under .tools,
# except for browsers and network tools, which come from apt and only when running as root.
# TEST_KUBERNETES=1.30 asks for that version of the cluster's programs, whatever is on PATH.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$repository/.tools
target=${CARGO_TARGET_DIR:-$repository/target}
[[ $target == /* ]] || target=$PWD/$target
PATH=$PATH${KUBEBUILDER_ASSETS:+:$KUBEBUILDER_ASSETS}
# shellcheck disable=SC2034 # The scripts that source this read it.
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$repository/Cargo.toml")
# The commit of the last release, which the tests upgrade from.
released=2f6a654a609e6f17c42680f7c7a78bbd7324f0cc

# provide TOOL...: puts each on PATH, and fails if any can't be had.
provide() {
    local tool status=0
    for tool; do
        provide_one "$tool" || status=1
    done
    return $status
}

provide_one() {
    case $1 in
        kube-apiserver | kube-controller-manager | kube-proxy | kube-scheduler | kubelet)
            [[ ! ${TEST_KUBERNETES:-} ]] && usable "$1" && return
            conda_environment "kubernetes-server=${TEST_KUBERNETES:-1.34}" && usable "$1"
            ;;
        kubectl) from_conda "$1" kubernetes-client=1.34 ;;
        helm) from_conda "$1" kubernetes-helm ;;
        actionlint | cargo-deny | cargo-nextest | cosign | crane | etcd | flux | kustomize | nginx | opa | prometheus | shellcheck | syft)
            from_conda "$1" "$1"
            ;;
        promtool) from_conda "$1" prometheus ;;
        go | gofmt) from_conda "$1" go ;;
        node | npm) from_conda "$1" nodejs=24 ;;
        python3) from_conda "$1" python=3.13 ;;
        grpcio) from_pip backends/examples/python/grpc/requirements.txt ;;
        pre-commit | report-parsers) from_pip tests/requirements.txt ;;
        mypy | ruff) from_pip scripts/requirements.txt ;;
        cargo-zigbuild) from_pip scripts/release-requirements.txt ;;
        cargo-auditable) from_cargo "$1" 0.7.7 ;;
        eslint | sarif-schema | tsc) from_npm ;;
        chromium) alias_chromium || from_apt "$1" chromium ;;
        chromedriver) from_apt "$1" chromium-driver ;;
        conntrack | curl | iptables | socat) from_apt "$1" "$1" ;;
        dnsmasq) from_apt "$1" dnsmasq-base ;;
        ip) from_apt "$1" iproute2 ;;
        nft) from_apt "$1" nftables ;;
        openssl) from_conda "$1" "$1" ;;
        public-cas) conda_environment ca-certificates ;;
        cluster-node) [[ ${TEST_KUBECONFIG:-} ]] || local_node ;;
        network-namespace) provide ip && unshare --map-root-user --mount --net true ;;
        released-gateway) from_history ;;
        *) usable "$1" ;;
    esac
}

usable() {
    command -v "$1" >/dev/null || return
    case $1 in
        # Older versions can't run TypeScript.
        node) node -e 'process.exit(process.features.typescript ? 0 : 1)' ;;
        # The tests use flags of Helm 4, and older versions of shellcheck find faults that are none.
        helm) [[ $(helm version --short) == v[4-9]* ]] ;;
        shellcheck) [[ $(shellcheck --version) =~ version:\ (0\.1[1-9]|[1-9]) ]] ;;
        # LibreSSL and OpenSSL 1 lack `req -CA`.
        openssl) [[ $(openssl version) == "OpenSSL "[3-9]* ]] ;;
        # Debian ships Python without the means to make a virtual environment.
        python3) python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ;;
    esac
}

add_to_path() {
    case :$PATH: in
        *:"$1":*) ;;
        *) PATH=$1:$PATH ;;
    esac
}

# run_installer WHAT COMMAND...: shows the command's output only if it fails.
run_installer() {
    local what=$1 output
    shift
    echo "Installing $what" >&2
    output=$("$@" 2>&1 </dev/null) || {
        printf '%s\nCould not install %s.\n' "$output" "$what" >&2
        return 1
    }
}

# from_conda TOOL PACKAGE: one environment for each package, so one failure costs one tool.
from_conda() {
    usable "$1" || { conda_environment "$2" && usable "$1"; }
}

# conda_environment PACKAGE...: it is named after the first.
conda_environment() {
    local prefix=$tools/conda/${1/=/-} conda
    if [[ ! -e $prefix/.complete ]]; then
        conda=$(type -P micromamba || type -P mamba || type -P conda) || return
        rm -rf "$prefix"
        run_installer "$1 from conda-forge" \
            "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" ||
            return
        touch "$prefix/.complete"
    fi
    add_to_path "$prefix/bin"
}

# from_pip REQUIREMENTS: installs a requirements file into the one virtual environment.
from_pip() {
    local venv=$tools/venv
    local installed=$venv/${1//\//-}
    provide python3 || return
    if ! cmp -s "$repository/$1" "$installed"; then
        [[ -x $venv/bin/pip ]] || python3 -m venv "$venv" || return
        run_installer "$1" "$venv/bin/pip" install --requirement "$repository/$1" || return
        cp "$repository/$1" "$installed"
    fi
    add_to_path "$venv/bin"
}

# from_cargo CRATE VERSION
from_cargo() {
    add_to_path "$tools/cargo/bin"
    usable "$1" || run_installer "$1 from crates.io" cargo install --locked --debug --root "$tools/cargo" "$1@$2"
}

from_npm() {
    local installed=$repository/node_modules/.installed-lock.json
    provide node || return
    if ! cmp -s "$repository/package-lock.json" "$installed"; then
        run_installer package-lock.json npm ci --ignore-scripts --prefix "$repository" || return
        cp "$repository/package-lock.json" "$installed"
    fi
    add_to_path "$repository/node_modules/.bin"
}

update_apt() {
    [[ $EUID == 0 ]] && usable apt-get || return
    [[ ${apt_is_updated:-} ]] || run_installer "apt's package lists" apt-get update || return
    apt_is_updated=true
}

# from_apt TOOL PACKAGE
from_apt() {
    usable "$1" && return
    update_apt &&
        run_installer "$2 from apt" \
            env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$2" &&
        usable "$1"
}

# What tests/node/start needs.
local_node() {
    if [[ $EUID != 0 || ! -d /sys/fs/cgroup/memory ]] || ! unshare --net --mount --cgroup --pid --fork true; then
        echo "A local node needs root, namespaces and cgroup v1. Or name a cluster in TEST_KUBECONFIG." >&2
        return 1
    fi
    PATH=$PATH:/usr/sbin
    provide etcd kube-apiserver kube-controller-manager kube-proxy kube-scheduler kubelet kubectl \
        conntrack dnsmasq ip iptables nft openssl socat && container_runtime
}

# Unpacked, since installing containerd would start it for the whole machine, or replace Docker's.
container_runtime() {
    local prefix=$tools/container-runtime package
    if [[ ! -e $prefix/.complete ]]; then
        update_apt && rm -rf "$prefix" && mkdir -p "$prefix" || return
        run_installer "containerd from apt" env --chdir "$prefix" \
            apt-get download containerd containernetworking-plugins runc || return
        for package in "$prefix"/*.deb; do
            dpkg --extract "$package" "$prefix" && rm "$package" || return
        done
        touch "$prefix/.complete"
    fi
    export CONTAINER_RUNTIME=$prefix
}

# build_gateway [--release]: builds the program that tests start, and names it in GATEWAY_UNDER_TEST.
# Without --release it keeps its debug assertions, and is optimised only as far as pays off in one run.
build_gateway() {
    local options=(--workspace) profile=debug crate
    for crate in admission-gateway{,-backends,-cel,-config,-observe,-record}; do
        options+=(--config "profile.dev.package.$crate.opt-level=1")
    done
    # Alone, so that it gets none of the harness's crate features.
    [[ ! ${1:-} ]] || options=(--release --package admission-gateway) profile=release
    cargo build --locked --bin admission-gateway --features admission-gateway/count-heap "${options[@]}" || return
    # A link of its own, since the next `cargo build` may put another build in that place.
    export GATEWAY_UNDER_TEST=$target/under-test/$profile/admission-gateway
    mkdir -p "${GATEWAY_UNDER_TEST%/*}" && cp --link --force "$target/$profile/admission-gateway" "$GATEWAY_UNDER_TEST"
}

has_history() {
    git -C "$repository" cat-file -e "$released" 2>/dev/null
}

# Builds the last release, unoptimised, as bin/released-gateway beside its source.
from_history() {
    local prefix=$tools/released-${released:0:7}
    if [[ ! -x $prefix/bin/released-gateway ]]; then
        if ! has_history; then
            echo "The upgrade test needs commit $released. Use a full clone, or run: git fetch --unshallow" >&2
            return 1
        fi
        rm -rf "$prefix" && mkdir -p "$prefix/bin" || return
        git -C "$repository" archive "$released" | tar --extract --directory "$prefix" || return
        run_installer "the release ${released:0:7}" env --chdir "$prefix" \
            CARGO_INCREMENTAL=0 \
            cargo build --locked --bin admission-gateway --target-dir target &&
            cp "$prefix/target/debug/admission-gateway" "$prefix/built" &&
            mv "$prefix/built" "$prefix/bin/released-gateway" && rm -r "$prefix/target" || return
    fi
    add_to_path "$prefix/bin"
}

alias_chromium() {
    usable chromium && return
    local browser
    browser=$(type -P chromium-browser || type -P google-chrome) || return
    mkdir -p "$tools/bin" && ln -sf "$browser" "$tools/bin/chromium" && add_to_path "$tools/bin"
}

# report_skipped ITEM...: says loudly what did not run. Under CI=true that is a failure.
report_skipped() {
    (($#)) || return 0
    {
        echo
        echo "################################################################################"
        echo "# SKIPPED for lack of tools:"
        printf '#   %s\n' "$@"
        echo "# Put the tools on PATH, or install micromamba, mamba or conda and run this again."
        [[ $* != *cluster-node* ]] || echo "# cluster-node needs root on Debian with cgroup v1, or a cluster in TEST_KUBECONFIG."
        echo "################################################################################"
    } >&2
    [[ ${CI:-} != true ]]
}
