package fetch

import (
	"context"
	"fmt"
	"os/exec"
)

// Python returns a folder with some of PyPI's packages, for the module path of python3.
func Python(ctx context.Context, name string, packages ...string) (string, error) {
	return Once(ctx, name, func(dir string) error {
		args := append([]string{"-m", "pip", "install", "--disable-pip-version-check", "--target", dir}, packages...)
		if _, err := Run(exec.CommandContext(ctx, "python3", args...)); err != nil {
			return fmt.Errorf("fetch %s, which needs Python 3.10 or later, with pip: %w", name, err)
		}
		return nil
	})
}
