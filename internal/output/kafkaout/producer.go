package kafkaout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/initproducerid"
	"github.com/segmentio/kafka-go/protocol/produce"
	"github.com/segmentio/kafka-go/protocol/rawproduce"

	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

const (
	// chunkBytes is how much goes to a partition at once, unless its topic takes less.
	chunkBytes = 512 << 10
	// requestBytes is how much goes to a broker at once, unless that takes less. Java's producer keeps to as much.
	requestBytes = 1_000_000
	// framing is more than a request has beside one chunk.
	framing = 512
)

var errLeftOut = errors.New("the broker's answer left it out")

// identity is a producer as brokers know it.
type identity struct {
	Cluster string `json:"cluster"`
	ID      int64  `json:"id"`
	Epoch   int16  `json:"epoch"`
}

// initProducer asks any broker for an ID. The library's own type would first look for a transaction's coordinator.
type initProducer initproducerid.Request

func (*initProducer) ApiKey() protocol.ApiKey { return protocol.InitProducerId } //nolint:revive // the library's name

// producer sends the messages of one generation of one stream.
type producer struct {
	client      *kafka.Client
	store       *progress.Store
	stream      string
	generation  uint64
	compression kafkago.Compression

	// as is nil until a new epoch has been recorded. Fenced says that somebody else has had the ID.
	as     *identity
	fenced bool
	queues map[partitionKey]*queue
	queued int
	// limit is the size of a request, which has at least one chunk.
	limit int
	// packers has the goroutines that read queued messages.
	packers sync.WaitGroup
}

type partitionKey struct {
	topic     string
	partition int32
}

// A queue is what has not been acknowledged by one partition. Once its first n messages have been sent as chunk, only
// those bytes are sent again, until the broker has answered.
type queue struct {
	partitionKey
	// messages keeps those that are done with until all are, since others are being packed.
	messages []kafka.Outgoing
	done     int
	sequence int32
	limit    int
	chunk    []byte
	n        int
	err      error
	// ahead has the chunks that follow, which are packed side by side.
	ahead []*packing
}

func (p *producer) queue(to partitionKey) *queue {
	if p.queues[to] == nil {
		p.queues[to] = &queue{partitionKey: to, limit: chunkBytes}
	}
	return p.queues[to]
}

func (p *producer) add(q *queue, m kafka.Outgoing) {
	q.messages, p.queued = append(q.messages, m), p.queued+m.Size()
}

func (q *queue) waiting() []kafka.Outgoing { return q.messages[q.done:] }

// remove takes the messages of a queue's chunk off it.
func (p *producer) remove(q *queue) {
	for i := range q.n {
		p.queued -= q.waiting()[i].Size()
	}
	q.done, q.chunk = q.done+q.n, nil
	if len(q.waiting()) == 0 {
		q.messages, q.done = slices.Delete(q.messages, 0, q.done), 0
	}
}

// begin starts a new epoch, under which every partition counts from 0. With no store to record it in, that takes a new ID.
func (p *producer) begin(ctx context.Context, cluster string) error {
	identify := p.nextEpoch
	if p.store == nil {
		identify = p.newID
	}
	next, err := identify(ctx, cluster)
	if err != nil {
		return err
	}
	p.as, p.fenced = &next, false
	for _, q := range p.queues {
		q.sequence, q.chunk, q.ahead = 0, nil, nil
	}
	return nil
}

func (p *producer) nextEpoch(ctx context.Context, cluster string) (identity, error) {
	if err := p.store.Owns(ctx, p.stream, p.generation, 0); err != nil {
		return identity{}, err
	}
	key, revision := recordPrefix(p.stream)+"producer", progress.Revision(p.generation, 0)
	record := p.store.Cached().Get(key)
	last, err := progress.Decode[identity](record)
	if err != nil {
		return identity{}, err
	} else if record != nil {
		revision = max(revision, record.Revision+1)
	}
	next := identity{cluster, last.ID, last.Epoch + 1}
	if record == nil || last.Cluster != cluster || last.Epoch >= math.MaxInt16-1 || p.fenced {
		if next, err = p.newID(ctx, cluster); err != nil {
			return next, err
		}
	}
	return next, p.store.Put(ctx, progress.NewRecord(key, revision, next))
}

func (p *producer) newID(ctx context.Context, cluster string) (identity, error) {
	response, err := kafka.Ask[*initproducerid.Response](ctx, p.client, &initProducer{ProducerID: -1, ProducerEpoch: -1})
	if err != nil {
		return identity{}, err
	} else if response.ErrorCode != 0 {
		return identity{}, fmt.Errorf("get a producer ID from %s: %w", p.client.Endpoint, kafkago.Error(response.ErrorCode))
	}
	return identity{cluster, response.ProducerID, response.ProducerEpoch}, nil
}

// flush returns nil once every message has been acknowledged by all in-sync replicas.
func (p *producer) flush(ctx context.Context) error {
	defer p.packers.Wait()
	for p.queued > 0 {
		cluster, err := p.client.Cluster(ctx)
		if err == nil && p.as == nil {
			err = p.begin(ctx, cluster.ID)
		}
		if err != nil {
			return err
		}
		byLeader := map[int32][]*queue{}
		for _, q := range p.queues {
			if leaders := cluster.Leaders[q.topic]; len(q.messages) > 0 && int(q.partition) >= len(leaders) {
				return fmt.Errorf("topic %s has lost its partition %d: create it again", q.topic, q.partition)
			} else if len(q.messages) > 0 {
				byLeader[leaders[q.partition]] = append(byLeader[leaders[q.partition]], q)
			}
		}
		var sending sync.WaitGroup
		for _, queues := range byLeader {
			sending.Go(func() { p.send(ctx, queues) })
		}
		sending.Wait()
		for leader, queues := range byLeader {
			p.diagnose(ctx, leader, queues)
			for _, q := range queues {
				if failure := p.settle(q); err == nil {
					err = failure
				}
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// send gives a broker a chunk of each queue, and leaves the outcome in the queues.
func (p *producer) send(ctx context.Context, queues []*queue) {
	var err error
	for _, q := range queues {
		p.packAhead(q)
	}
	for _, q := range queues {
		if q.chunk == nil && err == nil {
			err = p.seal(q)
		}
	}
	for rest := queues; len(rest) > 0; {
		n := 1
		for size := len(rest[0].chunk) + framing; n < len(rest) && size+len(rest[n].chunk)+framing <= p.limit; n++ {
			size += len(rest[n].chunk) + framing
		}
		if err == nil {
			err = p.request(ctx, rest[:n])
		}
		for _, q := range rest[:n] {
			q.err = cmp.Or(err, q.err)
		}
		rest = rest[n:]
	}
}

// request sends the chunks of some queues. Unless it fails as a whole, it leaves their outcomes in them.
func (p *producer) request(ctx context.Context, queues []*queue) error {
	request := &rawproduce.Request{Acks: int16(kafkago.RequireAll), Timeout: int32(kafka.RequestTimeout / 2 / time.Millisecond)}
	for _, q := range queues {
		q.err = errLeftOut
		at := slices.IndexFunc(request.Topics, func(t rawproduce.RequestTopic) bool { return t.Topic == q.topic })
		if at < 0 {
			at, request.Topics = len(request.Topics), append(request.Topics, rawproduce.RequestTopic{Topic: q.topic})
		}
		request.Topics[at].Partitions = append(request.Topics[at].Partitions,
			rawproduce.RequestPartition{Partition: q.partition, RecordSet: protocol.RawRecordSet{Reader: bytes.NewReader(q.chunk)}})
	}
	response, err := kafka.Ask[*produce.Response](ctx, p.client, request)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		for _, answer := range t.Partitions {
			q := p.queues[partitionKey{t.Topic, answer.Partition}]
			q.err = nil
			if answer.ErrorCode != 0 {
				q.err = kafkago.Error(answer.ErrorCode)
			}
			if len(answer.RecordErrors) > 0 {
				q.err = fmt.Errorf("%w (%s)", q.err, answer.RecordErrors[0].BatchIndexErrorMessage)
			}
		}
	}
	return nil
}

// diagnose finds out whether a request that got no answer was too large. A broker does not say so of one above its
// socket.request.max.bytes, and only hangs up.
func (p *producer) diagnose(ctx context.Context, leader int32, queues []*queue) {
	unanswered := slices.DeleteFunc(slices.Clone(queues), func(q *queue) bool {
		_, answered := errors.AsType[kafkago.Error](q.err)
		return q.err == nil || answered
	})
	if len(unanswered) == 0 {
		return
	}
	taken, told := p.client.BrokerSetting(ctx, leader, "socket.request.max.bytes")
	if told {
		p.limit = min(taken, requestBytes)
	}
	for _, q := range unanswered {
		if told && len(q.chunk)+framing > taken {
			q.err = fmt.Errorf("%w (the broker's socket.request.max.bytes is %d)", kafkago.MessageSizeTooLarge, taken)
		} else if len(q.chunk) > p.limit {
			if most, told := p.client.TopicSetting(ctx, q.topic, "max.message.bytes"); told && len(q.chunk)-4 > most {
				q.err = kafkago.MessageSizeTooLarge
			}
		}
	}
}

// settle acts on the outcome of a queue's chunk.
func (p *producer) settle(q *queue) error {
	code, _ := errors.AsType[kafkago.Error](q.err)
	switch {
	case q.err == nil, code == kafkago.DuplicateSequenceNumber:
		p.remove(q)
		q.limit = min(q.limit+q.limit/8+1, chunkBytes)
		q.sequence = (q.sequence + int32(q.n)) & math.MaxInt32
		return nil
	case code == kafkago.MessageSizeTooLarge, code == kafkago.RecordListTooLarge, code == kafkago.InvalidRecord:
		// Nothing was written. Smaller chunks either pass, or lead to the message that is to blame.
		q.chunk, q.ahead = nil, nil
		if q.n > 1 {
			q.limit = max(q.limit/2, 1)
			return nil
		}
		remedy := fmt.Sprintf("it takes %d bytes before compression: raise the topic's max.message.bytes", q.waiting()[0].Size())
		if code == kafkago.InvalidRecord {
			remedy = "change the topic's settings, or give the table a key if the topic is compacted"
		}
		*q.waiting()[0].Refusal = fmt.Errorf("topic %s refuses it: %w; %s", q.topic, q.err, remedy)
		p.remove(q)
		return nil
	case code == kafkago.InvalidProducerEpoch, code == kafkago.ProducerFenced:
		p.as, p.fenced = nil, true
	case code == kafkago.OutOfOrderSequenceNumber, code == kafkago.UnknownProducerId:
		p.as = nil // the broker has forgotten us
	}
	return fmt.Errorf("write to topic %s, partition %d: %w", q.topic, q.partition, q.err)
}
