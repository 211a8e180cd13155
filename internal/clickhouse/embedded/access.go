package embedded

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"html"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// readersFile is in the engine's folder. The engine reads it only when it starts.
const readersFile = "config.d/readers.xml"

// Access says how others than the owner reach an engine.
type Access struct {
	// TCPPort and HTTPPort are 0 for any that is free.
	TCPPort, HTTPPort int
	Readers           map[string]Reader
}

// Reader is a user who can change nothing.
type Reader struct {
	Password string
	// Reads has what may follow GRANT SELECT ON.
	Reads []string
}

func readersXML(readers map[string]Reader) []byte {
	xml := []byte("<clickhouse><users>\n")
	for _, name := range slices.Sorted(maps.Keys(readers)) {
		xml = fmt.Appendf(xml, "<%s><password_sha256_hex>%x</password_sha256_hex><networks><ip>::/0</ip></networks><profile>default</profile><grants>",
			name, sha256.Sum256([]byte(readers[name].Password)))
		for _, on := range readers[name].Reads {
			xml = fmt.Appendf(xml, "<query>GRANT SELECT ON %s</query>", html.EscapeString(on))
		}
		xml = fmt.Appendf(xml, "</grants></%s>\n", name)
	}
	return append(xml, "</users></clickhouse>\n"...)
}

func (f folder) writeReaders(readers map[string]Reader) error {
	if err := os.MkdirAll(filepath.Dir(f.path(readersFile)), 0o700); err != nil {
		return err
	}
	return writePrivate(f.path(readersFile), readersXML(readers))
}

// CheckAccess returns an error if the engine was already running, with other ports or readers than were asked for.
func (e *Engine) CheckAccess() error {
	has, ports := readersXML(nil), e.ports.Load()
	if written, err := os.ReadFile(e.folder.path(readersFile)); err == nil {
		has = written
	}
	want := e.access
	if bytes.Equal(has, readersXML(want.Readers)) && (want.TCPPort == 0 || want.TCPPort == ports.TCP) && (want.HTTPPort == 0 || want.HTTPPort == ports.HTTP) {
		return nil
	}
	return errors.New("the embedded warehouse is running with another listen or other users, which it reads only when it starts; " +
		"end every command that uses this data_dir, such as tailrace serve, and start again")
}
