package embedded

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
)

const portsFile = "ports.json"

type ports struct {
	TCP  int `json:"tcp"`
	HTTP int `json:"http"`
}

// usualPorts are where ClickHouse's clients look first.
var usualPorts = ports{TCP: 9000, HTTP: 8123}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func readPorts(dir string) (p ports, err error) {
	text, err := os.ReadFile(filepath.Join(dir, portsFile))
	if err != nil {
		return p, err
	}
	err = json.Unmarshal(text, &p)
	return p, err
}

func (p ports) write(dir string) error {
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, portsFile), text, 0o600)
}

// firstFree returns the first choice of which both ports are free. Zero stands for any port.
func firstFree(choices ...ports) (free ports, err error) {
	for _, choice := range choices {
		if free, err = choice.try(); err == nil {
			return free, nil
		}
	}
	return ports{}, fmt.Errorf("a port is taken: %w; end the program that has it, or name another under warehouse.listen", err)
}

func (p ports) try() (ports, error) {
	for _, port := range []*int{&p.TCP, &p.HTTP} {
		listener, err := net.Listen("tcp", loopback(*port))
		if err != nil {
			return ports{}, err
		}
		defer func() { _ = listener.Close() }() // not before the other is chosen
		*port = listener.Addr().(*net.TCPAddr).Port
	}
	return p, nil
}
