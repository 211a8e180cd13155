package kafkaout

import "github.com/tailrace-io/tailrace/internal/kafka"

// chunksAhead is how many of a queue are packed at once.
const chunksAhead = 4

// packing is a chunk of n messages, once it is done.
type packing struct {
	n     int
	done  chan struct{}
	chunk []byte
	err   error
}

// seal makes a queue's next chunk.
func (p *producer) seal(q *queue) error {
	next := q.ahead[0]
	<-next.done
	if next.err != nil {
		q.ahead = nil
		return next.err
	}
	q.chunk, q.n, q.ahead = next.chunk, next.n, q.ahead[1:]
	kafka.Seal(q.chunk, p.as.ID, p.as.Epoch, q.sequence)
	return nil
}

// packAhead starts to pack the messages of a queue that are next, up to chunksAhead.
func (p *producer) packAhead(q *queue) {
	rest := q.waiting()
	if q.chunk != nil {
		rest = rest[q.n:]
	}
	for _, begun := range q.ahead {
		rest = rest[begun.n:]
	}
	for len(q.ahead) < chunksAhead && len(rest) > 0 {
		next := &packing{n: kafka.Fit(rest, q.limit), done: make(chan struct{})}
		messages := rest[:next.n]
		q.ahead, rest = append(q.ahead, next), rest[next.n:]
		p.packers.Go(func() {
			defer close(next.done)
			next.chunk, next.err = kafka.Pack(messages, p.compression)
		})
	}
}
