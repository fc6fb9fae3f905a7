# shellcheck shell=bash
# Finds or installs the programs that tests, linters and benchmarks need. Source it, then:
#
#   provide etcd kubectl || echo "could not get one of them"
#
# A tool on PATH or in KUBEBUILDER_ASSETS is used as it is. Others are installed under .tools,
# except for browsers, which come from apt and only when running as root.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$repository/.tools
PATH=$PATH${KUBEBUILDER_ASSETS:+:$KUBEBUILDER_ASSETS}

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
        kube-apiserver) from_conda "$1" kubernetes-server=1.34 ;;
        kubectl) from_conda "$1" kubernetes-client=1.34 ;;
        helm) from_conda "$1" kubernetes-helm ;;
        etcd | flux | kustomize | nginx | opa | prometheus | shellcheck) from_conda "$1" "$1" ;;
        promtool) from_conda "$1" prometheus ;;
        go | gofmt) from_conda "$1" go ;;
        node) from_conda "$1" nodejs=24 ;;
        python3) from_conda "$1" python=3.13 ;;
        grpcio) from_pip backends/examples/python-grpc/requirements.txt ;;
        mypy | ruff) from_pip scripts/requirements.txt ;;
        eslint | tsc) from_npm ;;
        chromium) alias_chromium || from_apt "$1" chromium ;;
        chromedriver) from_apt "$1" chromium-driver ;;
        *) usable "$1" ;;
    esac
}

usable() {
    command -v "$1" >/dev/null || return
    case $1 in
        # Older versions can't run TypeScript.
        node) node -e 'process.exit(process.features.typescript ? 0 : 1)' ;;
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
    usable "$1" && return
    local prefix=$tools/conda/${2/=/-} conda
    if [[ ! -e $prefix/.complete ]]; then
        conda=$(type -P micromamba || type -P mamba || type -P conda) || return
        rm -rf "$prefix"
        run_installer "$2 from conda-forge" \
            "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge "$2" ||
            return
        touch "$prefix/.complete"
    fi
    add_to_path "$prefix/bin"
    usable "$1"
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

from_npm() {
    local installed=$repository/node_modules/.installed-lock.json
    provide node || return
    if ! cmp -s "$repository/package-lock.json" "$installed"; then
        run_installer package-lock.json npm ci --ignore-scripts --prefix "$repository" || return
        cp "$repository/package-lock.json" "$installed"
    fi
    add_to_path "$repository/node_modules/.bin"
}

# from_apt TOOL PACKAGE
from_apt() {
    usable "$1" && return
    [[ $EUID == 0 ]] && usable apt-get || return
    run_installer "apt's package lists" apt-get update &&
        run_installer "$2 from apt" \
            env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$2" &&
        usable "$1"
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
        echo "################################################################################"
    } >&2
    [[ ${CI:-} != true ]]
}
