package kafkasource

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

const readerName = "kafka"

// Kind is a set of topics.
var Kind = &source.Kind{
	Title: "Kafka", Schemes: []string{endpoint.Kafka}, Listing: source.Unlisted,
	Read: read, Shorthand: shorthand, Refused: kafka.Refused,
	Readers: map[string]func([]byte) (source.Reader, error){readerName: source.Opener(Open)},
}

// driver is a [kafka.Subscriber] and a [source.Successor] too.
type driver struct{ *Source }

func (d driver) Subscribes(topic string) bool { return d.Reads(topic) }

func (d driver) Route(origin tailrace.Name) (tailrace.Name, bool) {
	target, _, selected := d.Source.Route(origin)
	return target, selected
}

// Branches returns the source's only one.
func (s *Source) Branches() []source.Branch {
	return []source.Branch{{Reader: readerName, Name: s.Name + " " + readerName, Config: progress.Encode(s.Config)}}
}

// Survey expects the tables that the names of the topics suggest.
func (d driver) Survey(ctx context.Context, s *source.Survey) {
	s.Registry(ctx, d.Registry)
	cluster := s.Brokers(ctx, d.Endpoint)
	if cluster == nil {
		return
	}
	topics := slices.DeleteFunc(slices.Collect(maps.Keys(cluster.Leaders)), func(topic string) bool { return !d.Reads(topic) })
	for _, topic := range topics {
		if parts := strings.Split(topic, "."); len(parts) > 1 {
			if name, selected := d.Route(tailrace.Name{Database: parts[len(parts)-2], Table: parts[len(parts)-1]}); selected {
				s.Expected = append(s.Expected, name)
			}
		}
	}
	slices.SortFunc(s.Expected, tailrace.Name.Compare)
	s.Summary += fmt.Sprintf("; topics selected: %d", len(topics))
	if len(topics) == 0 {
		s.Warn("no topic matches %s yet; one that does is read when it appears", strings.Join(d.Topics, ", "))
	}
}

func (d driver) Recall(view *progress.View, r *source.Recorded) error {
	recorded, err := Recall(view, d.Name)
	if err != nil {
		return err
	}
	positions := map[string]string{}
	for topic, offsets := range recorded.Offsets {
		var next []string
		for _, o := range offsets {
			next = append(next, fmt.Sprint(o.Next))
		}
		positions[topic] = topic + ":" + strings.Join(next, ",")
	}
	r.Position = strings.Join(slices.Sorted(maps.Values(positions)), " ")
	if len(r.Position) > 100 {
		r.Position = fmt.Sprintf("offsets in %d topics", len(positions))
	}
	for _, t := range recorded.Tables.Tables {
		table := source.Table{
			Status:   tablestate.Status{Origin: t.Schema.Origin, Target: t.Schema.Name, State: tablestate.Live, Reason: t.Reason, Copies: t.Copies},
			Position: positions[t.Topic], NoCopy: d.noCopy(&recorded.Cursor, t),
		}
		name, selected := d.Route(t.Schema.Origin)
		switch {
		case t.Stopped && selected:
			table.State = tablestate.Stopped
		case (t.Attempt != "" || t.Due) && selected:
			table.State, table.Copied = tablestate.Copying, copied(recorded.Offsets[t.Topic])
		}
		table.Outdated = selected && !t.Options.equal(d.optionsOf(name))
		r.Edited = r.Edited || table.Outdated
		r.Tables = append(r.Tables, table)
	}
	return nil
}

// copied counts messages for rows.
func copied(offsets []Offset) func(*progress.View) (source.Copied, error) {
	var c source.Copied
	for _, o := range offsets {
		c.Rows, c.Estimate = c.Rows+uint64(max(o.Next-o.First, 0)), c.Estimate+uint64(max(o.Until-o.First, 0))
	}
	return func(*progress.View) (source.Copied, error) { return c, nil }
}

func (d driver) Identity(ctx context.Context) (string, error) {
	cluster, err := kafka.Describe(ctx, d.Endpoint, kafka.RequestTimeout)
	if err != nil {
		return "", err
	}
	return cluster.ID, nil
}

func (d driver) CheckHistory(ctx context.Context, view *progress.View) error {
	recorded, err := Recall(view, d.Name)
	if err != nil {
		return err
	}
	id, err := d.Identity(ctx)
	if err != nil {
		return err
	}
	return d.checkCluster(&recorded.Cursor, id)
}

func (d driver) Goal(ctx context.Context, _ string) (*source.Goal, error) {
	ends, err := d.Ends(ctx)
	if err != nil {
		return nil, err
	}
	return &source.Goal{Behind: func(_ context.Context, view *progress.View, _ bool) (string, error) {
		recorded, err := Recall(view, d.Name)
		if err != nil {
			return "", err
		}
		if behind := recorded.Behind(ends); behind != "" {
			return "which " + behind, nil
		}
		if len(view.Under(progress.RequestPrefix(d.Name))) > 0 {
			return "which is changing tables", nil
		}
		return "", nil
	}}, nil
}
