package e2etest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// failOnRaces returns a variable that sends the race detector's reports to files, and fails the test at its end if there
// is one. The exit status would not do, since the tests kill many a run and expect others to fail.
func failOnRaces(t testing.TB) (variable string) {
	dir := t.TempDir()
	t.Cleanup(func() {
		reports, err := os.ReadDir(dir)
		if err != nil {
			t.Error(err)
		}
		for _, report := range reports {
			text, _ := os.ReadFile(filepath.Join(dir, report.Name())) // the test fails either way
			t.Errorf("the program has a data race:\n%s", text)
		}
	})
	// By default each command would sleep for a second before it exits.
	return fmt.Sprintf(`GORACE=%s atexit_sleep_ms=0 log_path="%s"`, os.Getenv("GORACE"), filepath.Join(dir, "race"))
}
