package kafkasource

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Cursor is the small part of a source's checkpoint.
type Cursor struct {
	// Patterns are those under which the topics were last listed.
	Patterns []string `json:"patterns"`
	// Offsets has the place in each partition of each topic.
	Offsets map[string][]Offset `json:"offsets"`
	// Cluster is the brokers' ID, and IDs has that of each topic, by which one that has been made again is known.
	Cluster string            `json:"cluster,omitempty"`
	IDs     map[string]string `json:"ids,omitempty"`
	// Rewinds counts the times that a partition was read from its start again.
	Rewinds uint64 `json:"rewinds,omitempty"`
	// Copies counts the times that each topic was read afresh.
	Copies map[string]int `json:"copies,omitempty"`
	// Newest has the stamp of the newest message of each table whose versions come from several partitions' offsets.
	Newest map[string]formats.Stamp `json:"newest,omitempty"`
}

// Offset is the place in a partition.
type Offset struct {
	Next int64 `json:"next"`
	// Deleted is a hash of the key of the last message, if that was a delete.
	Deleted uint64 `json:"deleted,omitempty"`
	// Time is the last message's, in milliseconds. Epoch is one more than that of the leader which wrote up to Next, or 0.
	Time  int64 `json:"time,omitempty"`
	Epoch int32 `json:"epoch,omitempty"`
	// First is the oldest offset that retention has left. Base is the oldest that the tables may have rows from, or -1 if
	// they have some from elsewhere.
	First int64 `json:"first,omitempty"`
	Base  int64 `json:"base,omitempty"`
	// Began is when a reading from the start began, in milliseconds, until that reaches the end.
	Began int64 `json:"began,omitempty"`
	// Thinned is the offset before which compaction may have removed changes between those that are read.
	Thinned int64 `json:"thinned,omitempty"`
	// Until is where the last copy of the topic ends.
	Until int64 `json:"until,omitempty"`
}

// startAt returns the place at which a reading from the start begins.
func startAt(first int64) Offset {
	return Offset{Next: first, First: first, Base: first, Began: time.Now().UnixMilli()}
}

// movedTo returns the place at another offset of the same partition.
func (o Offset) movedTo(next int64) Offset {
	o.Next, o.Deleted, o.Time, o.Epoch = next, 0, 0, 0
	return o
}

// Tables is the large part of a source's checkpoint.
type Tables struct {
	Tables []*Table `json:"tables"`
	// Origins has up to two of the tables that each topic has been seen to hold, selected or not.
	Origins map[string][]tailrace.Name `json:"origins"`
	// Unselected has the tables whose messages have been passed over in each topic.
	Unselected map[string][]unselected `json:"unselected,omitempty"`
}

// Recorded is a source's checkpoint.
type Recorded struct {
	Cursor
	Tables
}

func decodeCheckpoint(stream string, from tailrace.Checkpoint) (*Recorded, error) {
	r := &Recorded{
		Cursor{Offsets: map[string][]Offset{}, IDs: map[string]string{}, Copies: map[string]int{}, Newest: map[string]formats.Stamp{}},
		Tables{Origins: map[string][]tailrace.Name{}, Unselected: map[string][]unselected{}},
	}
	for into, data := range map[any][]byte{&r.Cursor: from.Cursor, &r.Tables: from.Tables} {
		if err := json.Unmarshal(data, into); err != nil && len(data) > 0 {
			return nil, progress.Damaged(progress.StreamKey(stream), err)
		}
	}
	return r, nil
}

// Recall returns what was last recorded of a source.
func Recall(view *progress.View, name string) (*Recorded, error) {
	stream, tables, err := view.Stream(name)
	if err != nil {
		return nil, err
	}
	return decodeCheckpoint(name, tailrace.Checkpoint{Cursor: stream.Source, Tables: tables.Source})
}

// Ends is how far each partition of a source's topics can be read.
type Ends struct {
	Cluster string
	Offsets map[string][]int64
}

// Ends asks the brokers.
func (s *Source) Ends(ctx context.Context) (*Ends, error) {
	client := &kafka.Client{Endpoint: s.Endpoint}
	defer client.Close()
	cluster, err := client.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	ends := &Ends{cluster.ID, map[string][]int64{}}
	for topic, leaders := range cluster.Leaders {
		if s.Reads(topic) {
			if ends.Offsets[topic], err = client.Offsets(ctx, topic, len(leaders), kafkago.LastOffset); err != nil {
				return nil, err
			}
		}
	}
	return ends, nil
}

// Behind describes the first partition that has not been read to its end, or returns "".
func (c *Cursor) Behind(ends *Ends) string {
	if c.Cluster != "" && c.Cluster != ends.Cluster {
		return "has read another cluster"
	}
	for _, topic := range slices.Sorted(maps.Keys(ends.Offsets)) {
		for i, end := range ends.Offsets[topic] {
			if i >= len(c.Offsets[topic]) {
				return fmt.Sprintf("has not noticed topic %s, partition %d", topic, i)
			} else if at := c.Offsets[topic][i].Next; at < end {
				return fmt.Sprintf("is at offset %d of %d in topic %s, partition %d", at, end, topic, i)
			}
		}
	}
	return ""
}
