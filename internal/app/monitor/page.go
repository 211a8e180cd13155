package monitor

import (
	"embed"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
)

//go:embed page/*.html page/*.css page/*.js page/*.svg
var pageFiles embed.FS

const statePath = "/page/state.json"

// pageState is what the page draws. page/types.d.ts describes it to the scripts.
type pageState struct {
	Pipeline string         `json:"pipeline"`
	At       int64          `json:"at"`
	Health   verdict        `json:"health"`
	Outdated bool           `json:"outdated"`
	Owner    *control.Owner `json:"owner"`
	Parts    []*part        `json:"parts"`
	Edges    [][2]string    `json:"edges"`
	History  []point        `json:"history"`
	Volumes  []volume       `json:"volumes"`
	Errors   []shownError   `json:"errors"`
	// Seen is when the parts were, or 0 if never.
	Seen       int64              `json:"seen"`
	Leftovers  []control.Leftover `json:"leftovers"`
	Definition *definition        `json:"definition,omitempty"`
	Purge      *float64           `json:"purge_seconds,omitempty"`
}

type volume struct {
	Name  string `json:"name"`
	Bytes uint64 `json:"bytes"`
	Parts uint64 `json:"parts"`
}

func (s *server) addPage(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, pageFiles, "page/index.html") })
	mux.Handle("GET /page/{file}", http.FileServerFS(pageFiles))
	mux.HandleFunc("GET "+statePath, func(w http.ResponseWriter, r *http.Request) {
		state := s.read().page()
		if name, ok := strings.CutPrefix(r.FormValue("selected"), partID(layerKind, "")); ok {
			state.Definition = s.define(name)
		}
		reply(w, http.StatusOK, state)
	})
}

func (r *reading) page() pageState {
	parts := append([]*part{}, partsOf(r.Status, r.at)...)
	state := pageState{
		Pipeline: r.Pipeline, At: r.at.UnixMilli(), Health: r.health(parts).Overall, Outdated: r.down != nil, Owner: r.Owner,
		Parts: parts, Edges: r.edges(parts), History: append([]point{}, r.points...), Volumes: []volume{}, Errors: r.lastErrors(parts),
		Seen: max(r.seen.UnixMilli(), 0), Leftovers: append([]control.Leftover{}, r.Leftovers...),
	}
	for _, v := range r.storage.Volumes {
		state.Volumes = append(state.Volumes, volume{v.Volume, v.Bytes, v.ActiveParts})
	}
	stored := r.storedByName()
	for _, p := range parts {
		for _, v := range stored[p.Name] {
			p.Bytes, p.Parts = p.Bytes+v.Bytes, p.Parts+v.ActiveParts
			p.note("Volume "+v.Volume, humanize.IBytes(v.Bytes))
		}
		if rate, known := r.rates[p.ID]; known {
			p.Rate = &rate
		}
		if c, watched := r.copies[p.ID]; watched && p.Copy == nil {
			p.Copied = c.Total
		} else if watched {
			p.Copy.Rate = c.Rate
		}
		switch p.Kind {
		case sourceKind:
			p.note("Server", r.connections[p.Name])
		case outputKind:
			p.Destination, p.Advice = r.destinations[p.Name], r.advice(p)
		}
	}
	for _, seconds := range r.purge {
		if !math.IsInf(seconds, 1) && (state.Purge == nil || seconds < *state.Purge) {
			state.Purge = &seconds
		}
	}
	return state
}

// advice says what becomes of the changes of an output that does not deliver them.
func (r *reading) advice(p *part) string {
	const retrying = "It keeps trying, and goes on by itself once that is mended. "
	waiting := "Nothing is lost: its changes wait in the warehouse."
	if r.direct {
		waiting = "Nothing is lost for as long as the sources keep their logs, where its changes wait."
	}
	switch {
	case p.failure != "":
		return waiting
	case len(p.troubles) > 0:
		return retrying + waiting
	}
	return ""
}

// storedByName adds up the tables that go by one name, such as a table and its new copy.
func (r *reading) storedByName() map[string][]storage.Usage {
	stored := map[string][]storage.Usage{}
	for _, t := range r.storage.Tables {
		for _, v := range t.Volumes {
			i := slices.IndexFunc(stored[t.Name], func(u storage.Usage) bool { return u.Volume == v.Volume })
			if i < 0 {
				stored[t.Name] = append(stored[t.Name], v)
				continue
			}
			sum := &stored[t.Name][i]
			sum.Bytes, sum.Rows = sum.Bytes+v.Bytes, sum.Rows+v.Rows
			sum.ActiveParts, sum.InactiveParts = sum.ActiveParts+v.ActiveParts, sum.InactiveParts+v.InactiveParts
		}
	}
	return stored
}

func (r *reading) edges(parts []*part) [][2]string {
	edges, ids := [][2]string{}, map[string]string{}
	for _, p := range parts {
		if p.Kind != sourceKind { // only a source may share its name with another part
			ids[p.Name] = p.ID
		}
	}
	for _, e := range r.Edges {
		edges = append(edges, [2]string{ids[e.From], ids[e.To]})
	}
	for _, t := range r.Tables {
		edges = append(edges, [2]string{partID(sourceKind, t.Source), partID(tableKind, t.Name)})
	}
	return edges
}
