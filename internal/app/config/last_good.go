package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// A run keeps the definitions of its sound layers, so that a faulty edit need not stop one. They are in data_dir, and not in
// the warehouse, because a query may hold a secret. Where they are lost, a faulty layer only stops.

// Refusal is what is wrong with a layer's definition in the file.
type Refusal struct {
	// Digest is that of the definition.
	Digest string `json:"digest"`
	Fault  string `json:"fault"`
	// SQL is the definition's, for showing the fault's place.
	SQL string `json:"-"`
}

// lastGood is what a run keeps, by the layers' names.
type lastGood struct {
	Layers  map[string]layer.Spec `json:"layers"`
	Refused map[string]Refusal    `json:"refused"`
}

// fallback says which layers give way to their last good definitions, beside those that cannot be parsed.
type fallback struct {
	// faults has what the checks have found. asRun adds what the last run, or its last reload, has refused.
	faults map[tailrace.Name]string
	asRun  bool
	kept   *lastGood
}

// LoadToRun is [Load], but an edited layer keeps its last good definition if it cannot be parsed, or is among some faults.
func LoadToRun(path string, faults map[tailrace.Name]string) (*Config, error) {
	return load(path, &fallback{faults: faults})
}

// LoadAsRun is [Load] for a command that is about the pipeline as it runs, with the layers that it has kept.
func LoadAsRun(path string) (*Config, error) { return load(path, &fallback{asRun: true}) }

func definitionDigest(s layer.Spec) string {
	return progress.Digest(s.Definition, s.Shards, s.Refreshed())
}

// settle returns the fault of a layer, unless its last good definition can take its place.
func (c *Config) settle(spec *layer.Spec) error {
	err, f := spec.Check(), c.fallback
	if f == nil {
		return err
	} else if f.kept == nil {
		f.kept = c.lastGood()
	}
	refusal := Refusal{Digest: definitionDigest(*spec), Fault: f.faults[spec.Name]}
	if earlier := f.kept.Refused[spec.Name.String()]; f.asRun && earlier.Digest == refusal.Digest {
		refusal = earlier
	} else if err != nil {
		refusal.Fault = spec.Locate(err).Error()
	}
	good, found := f.kept.Layers[spec.Name.String()]
	if !found || refusal.Fault == "" || definitionDigest(good) == refusal.Digest {
		return err
	}
	if c.Refused == nil {
		c.Refused = map[tailrace.Name]Refusal{}
	}
	good.Asserts, refusal.SQL = spec.Asserts, spec.SQL
	*spec, c.Refused[spec.Name] = good, refusal
	return nil
}

func (c *Config) lastGoodPath() string {
	return filepath.Join(c.DataDir, "last-good-"+progress.Digest(c.Name)+".json")
}

func (c *Config) lastGood() *lastGood {
	kept := &lastGood{}
	if data, err := os.ReadFile(c.lastGoodPath()); err != nil || json.Unmarshal(data, kept) != nil {
		return &lastGood{}
	}
	return kept
}

// RememberLayers keeps the definitions of the layers that a run has started with, but for those that have some faults.
func (c *Config) RememberLayers(faults map[tailrace.Name]string) error {
	if len(c.Layers) == 0 {
		return c.ForgetLayers()
	}
	earlier, kept := c.lastGood(), &lastGood{Layers: map[string]layer.Spec{}}
	for _, l := range c.Layers {
		if faults[l.Name] == "" {
			kept.Layers[l.Name.String()] = l.Spec
		} else if good, found := earlier.Layers[l.Name.String()]; found {
			kept.Layers[l.Name.String()] = good
		}
	}
	return c.keep(kept)
}

// RememberRefusals notes which definitions a reload has been refused for.
func (c *Config) RememberRefusals() error { return c.keep(c.lastGood()) }

func (c *Config) keep(kept *lastGood) error {
	kept.Refused = map[string]Refusal{}
	for name, refusal := range c.Refused {
		kept.Refused[name.String()] = refusal
	}
	next := c.lastGoodPath() + ".next"
	err := errors.Join(os.MkdirAll(c.DataDir, 0o700), os.WriteFile(next, progress.Encode(kept), 0o600))
	if err == nil {
		err = os.Rename(next, c.lastGoodPath())
	}
	if err != nil {
		return fmt.Errorf("keep the layers' definitions: %w", err)
	}
	return nil
}

// ForgetLayers undoes [Config.RememberLayers].
func (c *Config) ForgetLayers() error {
	if err := os.Remove(c.lastGoodPath()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
