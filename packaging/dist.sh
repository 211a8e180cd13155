#!/usr/bin/env bash
# Builds the release's archives and their checksums into dist/. `make dist` runs it.
#
# Usage: dist.sh VERSION OS/ARCH...
set -euo pipefail
cd "$(dirname "$0")/.."

version=$1
shift
host=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
export CGO_ENABLED=0

# build OS/ARCH FILE
build() {
	GOOS=${1%/*} GOARCH=${1#*/} go build -trimpath -o "$2" \
		-ldflags "-s -w -X github.com/tailrace-io/tailrace/cmd/tailrace/commands.release=$version" ./cmd/tailrace
}

# licences OS/ARCH prints those of Go and of the modules that the program holds.
licences() {
	{
		echo "Go $(go env GOROOT)"
		GOOS=${1%/*} GOARCH=${1#*/} go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/tailrace
	} | sort -u | while read -r module dir; do
		find "$dir/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) | sort | while read -r file; do
			printf '\n==== %s: %s ====\n\n' "$module" "${file##*/}"
			cat "$file"
		done
	done
}

build "$host" "$work/tailrace"
mkdir -p "$work/common/completions"
"$work/tailrace" completion bash >"$work/common/completions/tailrace.bash"
"$work/tailrace" completion zsh >"$work/common/completions/_tailrace"
"$work/tailrace" completion fish >"$work/common/completions/tailrace.fish"
"$work/tailrace" config schema >"$work/common/tailrace.schema.json"
cp -R LICENSE README.md CHANGELOG.md docs packaging/tailrace.service "$work/common"
mkdir "$work/common/packaging"
cp packaging/prometheus-alerts.yml packaging/grafana-dashboard.json "$work/common/packaging"

rm -rf dist
mkdir dist
for platform in "$@"; do
	name=tailrace-$version-${platform/\//-}
	echo "Building dist/$name.tar.gz" >&2
	cp -R "$work/common" "$work/$name"
	licences "$platform" >"$work/$name/THIRD_PARTY_LICENSES"
	if [ "$platform" = "$host" ]; then
		installed=${TAILRACE_ENGINE:-$("$work/tailrace" engine install)}
		cp "${installed#The engine is installed: }" "$work/$name/libchdb.so"
		cp "$work/tailrace" "$work/$name"
	else
		build "$platform" "$work/$name/tailrace"
	fi
	tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "dist/$name.tar.gz" "$name"
	rm -rf "${work:?}/$name"
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" .
