package kafkasource

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"

	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
)

// A partition is fetched only when its queue is empty.
type partition struct {
	topic             string
	partition, leader int32
	// Offset's Next and Epoch are those after all that has been fetched.
	Offset
	queue []incoming
	// filled is the round in which the queue was, and unopened says that its messages have not been opened since.
	filled   uint64
	unopened bool
	// ended is the last round whose fetch reached the end, or 0 if the latest did not.
	ended uint64
	// overtaken is the last batch that took a message of the topic while this queue was empty.
	overtaken uint64
	// doubted says that the leader must confirm the Epoch, and vouched that it has since the last fetch.
	doubted, vouched bool
	// gap says that compaction has removed the next offset. That does not matter while a reading from the start is fresh.
	gap, fresh bool
	err        error
}

type incoming struct {
	formats.Message
	offset int64
	epoch  int32
	// change is the first that is left of the message, and err why it could not be opened.
	change *formats.Change
	err    error
}

// next returns the offset before which everything has been dealt with.
func (p *partition) next() int64 { return p.dealtWith().Next }

func (p *partition) dealtWith() Offset {
	o := p.Offset
	if len(p.queue) > 0 {
		o.Next, o.Epoch = p.queue[0].offset, p.queue[0].epoch
	}
	return o
}

func placeText(topic string, partition int32, offset int64) string {
	return fmt.Sprintf("%s:%d:%d", topic, partition, offset)
}

func (p *partition) place() string { return placeText(p.topic, p.partition, p.next()) }

// epochOf returns an [Offset.Epoch].
func epochOf(records protocol.RecordReader) int32 {
	switch batch := records.(type) {
	case *protocol.ControlBatch:
		return batch.PartitionLeaderEpoch + 1
	case *protocol.RecordBatch:
		return batch.PartitionLeaderEpoch + 1
	}
	return 0
}

// take queues the committed messages of an answer. It ends before anything that does not follow on from them.
func (p *partition) take(answer *fetch.ResponsePartition) error {
	vouched := p.vouched
	p.First, p.vouched = max(p.First, answer.LogStartOffset), false
	stream, _ := answer.RecordSet.Records.(*protocol.RecordStream)
	if stream == nil || len(stream.Records) == 0 {
		return nil
	}
	if p.Epoch != 0 && epochOf(stream.Records[0]) != p.Epoch && !vouched {
		p.doubted = true
		return nil
	}
	asked, aborted, open := p.Next, answer.AbortedTransactions, map[int64]bool{}
	slices.SortFunc(aborted, func(a, b fetch.ResponseTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	p.unopened = true
	for _, records := range stream.Records {
		for {
			record, err := records.ReadRecord()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			m, err := kafka.ReadMessage(record)
			if err != nil {
				return err
			}
			if record.Offset > p.Next && !p.fresh {
				p.gap = len(p.queue) == 0
				return nil
			} else if record.Offset > p.Next {
				p.Thinned = answer.LastStableOffset
			}
			for ; len(aborted) > 0 && aborted[0].FirstOffset <= record.Offset; aborted = aborted[1:] {
				open[aborted[0].ProducerID] = true
			}
			committed := true
			switch batch := records.(type) {
			case *protocol.ControlBatch:
				committed = false
				delete(open, batch.ProducerID)
			case *protocol.RecordBatch:
				committed = !batch.Attributes.Transactional() || !open[batch.ProducerID]
			}
			if record.Offset < p.Next {
				continue
			}
			p.Next, p.Epoch = record.Offset+1, epochOf(records)
			if committed {
				p.queue = append(p.queue, incoming{Message: m, offset: record.Offset, epoch: p.Epoch})
			}
		}
	}
	// Where compaction has removed the end of a chunk, the library does not say how far that reached.
	if p.Next == asked && p.fresh {
		p.Next, p.Epoch, p.Thinned = asked+1, 0, answer.LastStableOffset
	}
	p.gap = p.Next == asked
	return nil
}
