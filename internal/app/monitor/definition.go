package monitor

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/tailrace-io/tailrace/internal/app/control"
)

// definition is what the page shows of the layer that has been chosen.
type definition struct {
	SQL  string `json:"sql"`
	File string `json:"file,omitempty"`
	// Refused is the SQL in the file, where the last good one runs in its place.
	Refused string `json:"refused,omitempty"`
	// Key and Plan are empty where it cannot be planned.
	Key  string `json:"key"`
	Plan string `json:"plan"`
	// Mark has the line and the column of a fault, which is in Refused if that is set.
	Mark []int `json:"mark,omitempty"`
}

// define returns nil for a name that is no layer's.
func (w *watcher) define(name string) *definition {
	l, err := control.FindLayer(w.pipeline.Config.Layers, name)
	if err != nil {
		return nil
	}
	refusal := w.pipeline.Config.Refused[l.Name]
	d := &definition{SQL: l.SQL, File: l.File, Refused: refusal.SQL}
	planned, _ := w.pipeline.PlanRecorded(w.pipeline.Store.Cached(), l) // health reports progress that cannot be read
	switch {
	case d.Refused != "" && strings.Contains(refusal.Fault, l.File): // or else it is in a layer that reads this one
		d.Mark = placeIn(refusal.Fault)
	case d.Refused == "" && planned.Problem != nil:
		d.Mark = placeIn(planned.Problem.Error())
	}
	if b := planned.Bound; b != nil && planned.Problem == nil {
		var key []string
		for _, i := range b.Schema.Key {
			key = append(key, b.Schema.Columns[i].Name)
		}
		d.Key, d.Plan = strings.Join(key, ", "), strings.TrimRight(b.Plan.Explain(), "\n")
	}
	return d
}

// place is how a fault says where it is. Only its text outlives the run that has refused a definition.
var place = regexp.MustCompile(`\bline (\d+), column (\d+):`)

func placeIn(fault string) []int {
	found := place.FindStringSubmatch(fault)
	if found == nil {
		return nil
	}
	line, _ := strconv.Atoi(found[1])
	column, _ := strconv.Atoi(found[2])
	return []int{line, column}
}
