package kafkasource

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// checkCluster returns a [tablestate.ErrOtherServer] if a cursor is that of another cluster, and nobody has said what to do.
func (s *Source) checkCluster(c *Cursor, id string) error {
	if c.Cluster == "" || c.Cluster == id || s.NewServer == id {
		return nil
	}
	example := "TOPIC:0:OFFSET"
	for topic, offsets := range c.Offsets {
		for i, o := range offsets {
			if slices.Contains(s.Skip, placeText(topic, int32(i), o.Next)) {
				return nil
			}
		}
		example = placeText(topic, 0, offsets[0].Next)
	}
	return fmt.Errorf("%w; or, for a mirror of the last cluster, keep the rows and read its topics over them: add places such as '%s' to the source's skip",
		tablestate.OtherServer(s.Name, s.Endpoint.Address, id), example)
}

// checkIDs finds the topics that are not those which were read, so that the recorded offsets mean nothing in them.
func (r *reader) checkIDs(ctx context.Context, cluster string) (err error) {
	var ids map[string]string
	if len(r.order) > 0 {
		if ids, err = r.client.TopicIDs(ctx, r.order); err != nil {
			return err
		}
	}
	moved := r.Cluster != "" && r.Cluster != cluster
	for _, topic := range r.order {
		partitions := r.topics[topic]
		switch known := r.IDs[topic]; {
		case moved && r.NewServer == cluster:
			for _, t := range r.tablesOf(topic) {
				r.markDue(t, "the source is a new cluster")
			}
			r.Rewinds++
			err = r.rewind(ctx, partitions)
		case known != "" && ids[topic] != "" && known != ids[topic], moved && ids[topic] == "":
			err = r.readOver(ctx, partitions[0], "the topic has been deleted and made again, or is another cluster's")
		}
		if err != nil {
			return err
		} else if ids[topic] != "" {
			r.IDs[topic] = ids[topic]
		}
	}
	r.Cluster = cluster
	return nil
}

// checkEpochs asks the leaders of the partitions in doubt whether they still have what has been read.
func (r *reader) checkEpochs(ctx context.Context) error {
	doubted := map[int32][]kafka.Place{}
	for _, topic := range r.order {
		for _, p := range r.topics[topic] {
			if p.doubted && p.Epoch != 0 {
				doubted[p.leader] = append(doubted[p.leader], kafka.Place{Topic: topic, Partition: p.partition, Epoch: p.Epoch - 1, Next: p.Next})
			}
		}
	}
	for leader, places := range doubted {
		lost, err := r.client.Diverged(ctx, leader, places)
		if err != nil {
			return err
		}
		for _, at := range lost {
			if p := r.topics[at.Topic][at.Partition]; p.Epoch != 0 { // or else its topic has just been rewound
				if err := r.readOver(ctx, p, lostMessages); err != nil {
					return err
				}
			}
		}
		for _, at := range places {
			p := r.topics[at.Topic][at.Partition]
			p.doubted, p.vouched = false, true
		}
	}
	return nil
}

const lostMessages = "the partition has lost messages that had been read, as by an unclean election, a restore or being made again"

// readOver goes on from the oldest messages of a partition's topic, over the rows that its tables have, if skip says so.
func (r *reader) readOver(ctx context.Context, p *partition, cause string) error {
	partitions := r.topics[p.topic]
	if !slices.ContainsFunc(partitions, func(p *partition) bool { return slices.Contains(r.Skip, p.place()) }) {
		return fmt.Errorf("%w at topic %s, partition %d, offset %d: %s; to go on from the topic's oldest message, add '%s' to the source's skip",
			flow.ErrHalt, p.topic, p.partition, p.next(), cause, p.place())
	}
	slog.Warn("going on from the oldest message, as skip says", "source", r.Name, "topic", p.topic, "cause", cause)
	r.Rewinds++
	err := r.rewind(ctx, partitions)
	for _, p := range partitions {
		p.Base = -1
	}
	return err
}

// rewind goes back to the oldest messages of a topic's partitions.
func (r *reader) rewind(ctx context.Context, partitions []*partition) error {
	topic := partitions[0].topic
	firsts, err := r.client.Offsets(ctx, topic, len(partitions), kafkago.FirstOffset)
	if err != nil {
		return err
	}
	for i, p := range partitions {
		*p = partition{topic: topic, partition: p.partition, leader: p.leader, Offset: startAt(firsts[i]), fresh: true}
	}
	clear(r.Offsets[topic])
	for i := range r.unselected[topic] {
		r.unselected[topic][i].From, r.tablesDiffer = firsts, true
	}
	return nil
}
