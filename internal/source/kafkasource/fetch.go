package kafkasource

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/fetch"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

// A broker's answer is limited to fetchBytes, and to partitionBytes for each partition, unless one chunk is larger.
const (
	fetchBytes     = 2 << 20
	partitionBytes = 256 << 10
	listEvery      = time.Second
	// openedTogether is how many messages one goroutine opens.
	openedTogether = 128
)

// list notices new topics and partitions. One that appears while the source follows its pattern is read from offset
// 0, so that whatever retention has taken from it meanwhile is missed aloud.
func (r *reader) list(ctx context.Context) error {
	cluster, err := r.client.Cluster(ctx)
	if err != nil {
		return err
	}
	if err := r.checkCluster(&r.Cursor, cluster.ID); err != nil {
		return fmt.Errorf("%w: %w", flow.ErrHalt, err)
	}
	followed, _ := CompileTopics(r.Patterns) // nil before the first batch
	for topic, leaders := range cluster.Leaders {
		if !r.Reads(topic) {
			continue
		}
		offsets, known := r.Offsets[topic], len(r.Offsets[topic])
		if offsets == nil && (followed == nil || !followed(topic)) {
			which := kafkago.FirstOffset
			if r.Latest {
				which = kafkago.LastOffset
			}
			starts, err := r.client.Offsets(ctx, topic, len(leaders), which)
			if err != nil {
				return err
			}
			for _, start := range starts {
				offsets = append(offsets, startAt(start))
			}
		}
		for len(offsets) < len(leaders) {
			offsets = append(offsets, startAt(0))
		}
		partitions := r.topics[topic]
		for i, leader := range leaders {
			if i == len(partitions) {
				partitions = append(partitions, &partition{topic: topic, partition: int32(i), Offset: offsets[i], doubted: true, fresh: i >= known})
			}
			partitions[i].leader = leader
		}
		r.Offsets[topic], r.topics[topic] = offsets, partitions[:len(leaders)]
	}
	for topic := range r.topics {
		if cluster.Leaders[topic] == nil {
			slog.Warn("a topic has been deleted, with whatever had not been read of it", "source", r.Name, "topic", topic)
			delete(r.topics, topic)
		}
	}
	r.Patterns, r.listed, r.order = r.Topics, time.Now(), slices.Sorted(maps.Keys(r.topics))
	if err := r.checkIDs(ctx, cluster.ID); err != nil {
		return err
	}
	return r.checkEpochs(ctx)
}

// fetch fills the empty queues. Each round starts with another partition, since only the first is sure of an answer.
func (r *reader) fetch(ctx context.Context, wait time.Duration) error {
	r.round++
	var hungry []*partition
	for _, topic := range r.order {
		for _, p := range r.topics[topic] {
			if len(p.queue) == 0 {
				hungry = append(hungry, p)
			}
		}
	}
	byLeader := map[int32][]*partition{}
	for i := range hungry {
		p := hungry[(uint64(i)+r.round)%uint64(len(hungry))]
		byLeader[p.leader] = append(byLeader[p.leader], p)
	}
	var fetching sync.WaitGroup
	for _, partitions := range byLeader {
		fetching.Go(func() { r.fetchFrom(ctx, partitions, wait) })
	}
	fetching.Wait()
	var failure error
	for _, p := range hungry {
		if err := r.afterFetch(ctx, p); errors.Is(err, flow.ErrHalt) {
			return err
		} else if failure == nil {
			failure = err
		}
	}
	if failure != nil {
		return failure
	}
	return r.checkEpochs(ctx)
}

func (r *reader) afterFetch(ctx context.Context, p *partition) error {
	switch {
	case errors.Is(p.err, kafkago.OffsetOutOfRange):
		return r.lost(ctx, p)
	case p.err != nil:
		return fmt.Errorf("read topic %s, partition %d: %w", p.topic, p.partition, p.err)
	case p.gap:
		return r.compacted(ctx, p)
	}
	return nil
}

func (r *reader) fetchFrom(ctx context.Context, partitions []*partition, wait time.Duration) {
	request := &fetch.Request{
		ReplicaID: -1, MaxWaitTime: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: fetchBytes, IsolationLevel: kafka.ReadCommitted, SessionEpoch: -1,
	}
	for _, p := range partitions {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != p.topic {
			request.Topics = append(request.Topics, fetch.RequestTopic{Topic: p.topic})
		}
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(t.Partitions, fetch.RequestPartition{
			Partition: p.partition, CurrentLeaderEpoch: -1, FetchOffset: p.Next, LogStartOffset: -1, PartitionMaxBytes: partitionBytes,
		})
	}
	response, err := kafka.Ask[*fetch.Response](ctx, r.client, request)
	if err == nil && response.ErrorCode != 0 {
		err = kafkago.Error(response.ErrorCode)
	}
	for _, p := range partitions {
		p.err, p.ended, p.gap = err, 0, false
	}
	for i := 0; err == nil && i < len(response.Topics); i++ {
		for _, answer := range response.Topics[i].Partitions {
			p := r.topics[response.Topics[i].Topic][answer.Partition]
			if answer.ErrorCode != 0 {
				p.err = kafkago.Error(answer.ErrorCode)
				continue
			}
			p.err, p.filled = p.take(&answer), r.round
			if p.Next >= answer.LastStableOffset {
				p.ended, p.fresh, p.Began = r.round, false, 0
			}
		}
	}
}

// open reads the envelopes of what has been fetched, on all cores.
func (r *reader) open(ctx context.Context) error {
	var filled []*partition
	for _, topic := range r.order {
		for _, p := range r.topics[topic] {
			if !p.unopened {
				continue
			}
			if err := r.learnSchemas(ctx, p.queue); err != nil {
				return err
			}
			filled = append(filled, p)
		}
	}
	var opening errgroup.Group
	opening.SetLimit(runtime.GOMAXPROCS(0))
	for _, p := range filled {
		p.unopened = false
		for some := range slices.Chunk(p.queue, openedTogether) {
			opening.Go(func() error {
				for i := range some {
					some[i].change, some[i].err = r.decoder.Open(some[i].Message)
					some[i].Value = nil
				}
				return nil
			})
		}
	}
	return opening.Wait()
}

// learnSchemas gets those that some messages need from the registry. One that is not there is its messages' fault.
func (r *reader) learnSchemas(ctx context.Context, messages []incoming) error {
	for i := range messages {
		for id, lacks := r.decoder.Lacks(messages[i].Message); lacks; id, lacks = r.decoder.Lacks(messages[i].Message) {
			text, err := r.Registry.Schema(ctx, id)
			if err != nil && !errors.Is(err, kafka.ErrNoSchema) {
				return err
			}
			r.decoder.Learn(id, text, err)
		}
	}
	return nil
}

// lost deals with an offset that a partition does not have.
func (r *reader) lost(ctx context.Context, p *partition) error {
	firsts, err := r.client.Offsets(ctx, p.topic, len(r.topics[p.topic]), kafkago.FirstOffset)
	if err != nil {
		return err
	}
	first := firsts[p.partition]
	if first <= p.Next {
		return r.readOver(ctx, p, lostMessages)
	}
	cause := fmt.Sprintf("retention has removed the messages up to offset %d unread", first)
	if !slices.Contains(r.Skip, p.place()) {
		return fmt.Errorf("%w at topic %s, partition %d, offset %d: %s; to go on from the oldest message that is left, add '%s' to the source's skip",
			flow.ErrHalt, p.topic, p.partition, p.Next, cause, p.place())
	}
	slog.Warn("going on from the oldest message, as skip says", "source", r.Name, "place", p.place(), "cause", cause)
	p.Offset = p.movedTo(first)
	p.First = first
	return nil
}
