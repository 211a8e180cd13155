package embedded

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// bareMachine hides every engine, npm and conda. It returns the only folder on PATH.
func bareMachine(t *testing.T) (bin string) {
	bin = t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"XDG_CACHE_HOME", pathVariable, "npm_config_registry"} {
		t.Setenv(name, "")
	}
	return bin
}

func TestMissingEngineCreatesNothing(t *testing.T) {
	bareMachine(t)
	dir := filepath.Join(t.TempDir(), "data")
	_, err := Attach(t.Context(), dir, Options{})
	if !errors.Is(err, ErrMissing) {
		t.Errorf("got %v", err)
	}
	wantError(t, err, "tailrace engine install")
	if _, err := os.Stat(dir); err == nil {
		t.Error("the data folder was created")
	}
}

func TestEngineVariable(t *testing.T) {
	bareMachine(t)
	t.Setenv(pathVariable, library)
	query(t, attach(t, t.TempDir()), "SELECT 1")

	wrong := filepath.Join(t.TempDir(), libraryName)
	t.Setenv(pathVariable, wrong)
	_, err := Attach(t.Context(), t.TempDir(), Options{})
	wantError(t, err, pathVariable, "names no file")

	must(t, os.WriteFile(wrong, []byte("not a library"), 0o600))
	_, err = Attach(t.Context(), t.TempDir(), Options{})
	wantError(t, err, "load the engine", wrong)
}

func TestBinaryOnPath(t *testing.T) {
	binary := filepath.Join(bareMachine(t), "clickhouse")
	self, err := os.Executable()
	must(t, err)
	t.Setenv("SELF", self)
	t.Setenv("LIBRARY", library)
	// This stands in for a clickhouse binary, and lets the library do the work of its local mode.
	install := func(version string) {
		must(t, os.WriteFile(binary, fmt.Appendf(nil, `#!/bin/sh
[ "$1" = local ] && shift || exit 1
[ "$1" = --version ] && echo 'ClickHouse local version %s (official build).' && exit
%s=$LIBRARY exec "$SELF" "$@"
`, version, libraryVariable), 0o700))
	}

	install("25.12.1.1")
	if program, err := Find(t.Context()); !errors.Is(err, ErrMissing) {
		t.Errorf("an old binary gave %v, %v", program, err)
	}
	install("27.1.2.3")
	query(t, attach(t, t.TempDir()), "SELECT 1")
}
