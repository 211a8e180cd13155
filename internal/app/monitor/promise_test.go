package monitor

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/promise"
)

func TestPromisedMetrics(t *testing.T) {
	labels := regexp.MustCompile(`variableLabels: (\{.*\})\}$`)
	var lines []string
	for _, m := range allMetrics {
		lines = append(lines, m.name+labels.FindStringSubmatch(m.desc.String())[1])
	}
	promise.Hold(t, "metrics.txt", lines)
}

// TestPromisedRoutes reads the source, since a ServeMux does not list its patterns. Those under /page/ are the status
// page's own.
func TestPromisedRoutes(t *testing.T) {
	route := regexp.MustCompile(`\.Handle(?:Func)?\("([^"]+)",`)
	files, _ := filepath.Glob("*.go")
	var lines []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range route.FindAllStringSubmatch(string(source), -1) {
			if !strings.HasSuffix(file, "_test.go") && !strings.Contains(m[1], " /page/") {
				lines = append(lines, m[1])
			}
		}
	}
	promise.Hold(t, "routes.txt", lines)
}
