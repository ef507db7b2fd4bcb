#!/usr/bin/env bash
# Prints the directory that holds a tool, and installs the tool there first if
# it must. Given several tools, it prints a list like PATH. What it is doing goes
# to standard error.
#
#   kubernetes     etcd, kube-apiserver, kube-controller-manager, kube-scheduler
#                  and kubectl: from KUBEBUILDER_ASSETS if set; else conda-forge's
#                  KUBE_VERSION if micromamba is there; else, or with
#                  KUBE_VERSION=source, built from hack/tools.
#   kubelet        the kubelet's code on a fake runtime: built from hack/tools/kubelet.
#   helm, golangci-lint, actionlint, goreleaser, syft, cosign
#                  from conda-forge, else built with Go.
#   govulncheck    built with Go.
#   moto, aws      from conda-forge, else from a Python virtual environment.
#   tofu           OpenTofu, with the providers for AWS, Helm and time: from conda-forge.
#   prometheus     with promtool: from the PATH, else from Debian's package.
set -euo pipefail

readonly kube_version=${KUBE_VERSION:-1.34}
readonly kube_programs=(kube-apiserver kube-controller-manager kube-scheduler kubectl)
readonly helm_version=4.2.0 golangci_lint_version=2.12.2 moto_version=5.1.22
readonly goreleaser_version=2.11.2 syft_version=1.44.0 cosign_version=3.0.4
readonly actionlint_version=1.7.12 govulncheck_version=1.10.0
readonly tofu_version=1.11.5 aws_provider_version=6.46.0 helm_provider_version=3.1.2 time_provider_version=0.14.0

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
readonly root cache=${XDG_CACHE_HOME:-$HOME/.cache}/aws-node-labeler

say() { echo "hack/tool.sh: $*" >&2; }
has_micromamba() { command -v micromamba >/dev/null; }

# cached NAME INSTALLER ARGS... runs the installer with $prefix set, unless it
# has finished before, and prints the directory of the programs.
cached() {
  local prefix=$cache/$1
  shift
  if [[ ! -e $prefix/.complete ]]; then
    rm -rf "$prefix"
    mkdir -p "$cache"
    "$@" >&2
    touch "$prefix/.complete"
  fi
  echo "$prefix/bin"
}

from_conda() {
  say "installing $* from conda-forge into $prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

from_go() {
  say "building $1 into $prefix; this takes minutes"
  GOBIN=$prefix/bin go install "$1"
}

# go_tool NAME VERSION CONDA_PACKAGE GO_PACKAGE
go_tool() {
  if has_micromamba; then
    cached "$1-$2" from_conda "$3=$2"
  else
    cached "$1-$2" from_go "$4@v$2"
  fi
}

from_pip() {
  say "micromamba is not installed, so installing $1 with pip into $prefix"
  python3 -m venv "$prefix"
  "$prefix/bin/pip" install --quiet "$1"
}

# Unpacking the packages, unlike installing them, needs no root and starts no service.
from_debian() {
  say "unpacking $* from the system's package archive into $prefix"
  mkdir -p "$prefix"
  local name
  for name in "$@"; do
    # On older releases, the first package has all of the programs.
    if [[ ! -x $prefix/usr/bin/$name ]]; then
      (cd "$prefix" && apt-get download "$name" && dpkg-deb --extract "$name"_*.deb .)
    fi
  done
  ln -s usr/bin "$prefix/bin"
}

source_version() { awk '$1 == "k8s.io/kubernetes" { print $2 } $2 == "k8s.io/kubernetes" { print $3 }' "$root/hack/tools/go.mod"; }

from_source() {
  local version name
  version=$(source_version)
  say "building Kubernetes $version and etcd into $prefix; this takes about ten minutes on two cores"
  for name in "${kube_programs[@]}"; do
    say "building $name"
    go build -C "$root/hack/tools" -o "$prefix/bin/$name" \
      -ldflags "-X k8s.io/component-base/version.gitVersion=$version" "k8s.io/kubernetes/cmd/$name"
  done
  say "building etcd"
  go build -C "$root/hack/tools" -o "$prefix/bin/etcd" go.etcd.io/etcd/server/v3
}

kubelet_from_source() {
  say "building the kubelet into $prefix; this takes about five minutes on two cores"
  go build -C "$root/hack/tools" -o "$prefix/bin/kubelet" ./kubelet
}

kubernetes() {
  if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
    local name
    for name in etcd "${kube_programs[@]}"; do
      if [[ ! -x $KUBEBUILDER_ASSETS/$name ]]; then
        say "KUBEBUILDER_ASSETS=$KUBEBUILDER_ASSETS has no $name; add it, or unset the variable to have all of them installed"
        exit 1
      fi
    done
    say "using KUBEBUILDER_ASSETS=$KUBEBUILDER_ASSETS"
    (cd "$KUBEBUILDER_ASSETS" && pwd)
  elif [[ $kube_version != source ]] && has_micromamba; then
    say "using Kubernetes $kube_version from conda-forge"
    cached "kubernetes-$kube_version" from_conda "kubernetes-server=$kube_version" "kubernetes-client=$kube_version" etcd
  elif [[ ${KUBE_VERSION:-source} != source ]]; then
    say "KUBE_VERSION=$KUBE_VERSION needs micromamba; install it, or unset the variable"
    exit 1
  else
    say "using Kubernetes $(source_version), built from source"
    cached "kubernetes-source-$(source_version)-${#kube_programs[@]}-programs" from_source
  fi
}

if (($# > 1)); then
  dirs=
  for tool in "$@"; do
    dirs+=:$("${BASH_SOURCE[0]}" "$tool")
  done
  echo "${dirs#:}"
  exit
fi

# The caller's GOFLAGS may name one of the product's modfiles.
export CGO_ENABLED=0 GOFLAGS='-trimpath -buildvcs=false'
case ${1:-} in
kubernetes)
  kubernetes
  ;;
kubelet)
  cached "kubelet-$(cat "$root"/hack/tools/{go.mod,kubelet/*.go} | cksum | cut -d ' ' -f 1)" kubelet_from_source
  ;;
helm)
  go_tool helm "$helm_version" kubernetes-helm helm.sh/helm/v4/cmd/helm
  ;;
golangci-lint)
  go_tool golangci-lint "$golangci_lint_version" golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint
  ;;
goreleaser)
  go_tool goreleaser "$goreleaser_version" goreleaser github.com/goreleaser/goreleaser/v2
  ;;
cosign)
  go_tool cosign "$cosign_version" cosign github.com/sigstore/cosign/v3/cmd/cosign
  ;;
actionlint)
  go_tool actionlint "$actionlint_version" actionlint github.com/rhysd/actionlint/cmd/actionlint
  ;;
govulncheck)
  cached "govulncheck-$govulncheck_version" from_go "golang.org/x/vuln/cmd/govulncheck@v$govulncheck_version"
  ;;
syft)
  go_tool syft "$syft_version" syft github.com/anchore/syft/cmd/syft
  ;;
moto)
  if has_micromamba; then
    cached "moto-$moto_version" from_conda "moto=$moto_version" flask flask-cors
  else
    cached "moto-$moto_version" from_pip "moto[ec2,server]==$moto_version"
  fi
  ;;
aws)
  if has_micromamba; then
    cached aws-cli from_conda awscli
  else
    cached aws-cli from_pip awscli
  fi
  ;;
tofu)
  if ! has_micromamba; then
    say "OpenTofu and its providers need micromamba; install it"
    exit 1
  fi
  cached "tofu-$tofu_version-$aws_provider_version-$helm_provider_version-$time_provider_version" from_conda "opentofu=$tofu_version" \
    "terraform-provider-aws=$aws_provider_version" "terraform-provider-helm=$helm_provider_version" "terraform-provider-time=$time_provider_version"
  ;;
prometheus)
  if command -v promtool >/dev/null && command -v prometheus >/dev/null; then
    dirname "$(command -v promtool)"
  elif command -v apt-get >/dev/null; then
    cached prometheus-debian from_debian prometheus promtool
  else
    say "put prometheus and promtool on the PATH"
    exit 1
  fi
  ;;
*)
  say "usage: hack/tool.sh kubernetes|kubelet|helm|golangci-lint|actionlint|goreleaser|syft|cosign|govulncheck|moto|aws|tofu|prometheus"
  exit 2
  ;;
esac
