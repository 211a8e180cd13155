package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/tailrace-io/tailrace/internal/kafka/formats"
)

// The places in a chunk, which is the length of a record batch and then the batch.
const (
	batchLengthAt = 4 + 8
	magicAt       = batchLengthAt + 4 + 4
	checksumAt    = magicAt + 1
	attributesAt  = checksumAt + 4
	producerAt    = 4 + 43
	recordsAt     = 4 + 61
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	scratch    = sync.Pool{New: func() any { return new([]byte) }}
)

// Outgoing is a message to be sent.
type Outgoing struct {
	formats.Message
	// Refusal is where its sender notes why a broker will never take it.
	Refusal *error
}

// Size returns about the bytes that it takes before compression.
func (m *Outgoing) Size() int { return len(m.Key) + len(m.Value) + len(m.Exact) + 64 }

// Fit returns how many of some messages go into a chunk of about limit bytes before compression, and at least one.
func Fit(messages []Outgoing, limit int) (n int) {
	for size := 0; n < len(messages); n++ {
		size += messages[n].Size()
		if size > limit && n > 0 {
			break
		}
	}
	return n
}

// Pack makes a chunk of some messages. It has no producer yet.
func Pack(messages []Outgoing, compression kafkago.Compression) ([]byte, error) {
	records, _ := scratch.Get().(*[]byte)
	defer scratch.Put(records)
	*records = (*records)[:0]
	n := len(messages)
	for i := range messages {
		*records = appendRecord(*records, i, &messages[i])
	}
	be, now := binary.BigEndian, uint64(time.Now().UnixMilli())
	head := be.AppendUint16(make([]byte, attributesAt, recordsAt+len(*records)/2), uint16(compression))
	head = be.AppendUint64(be.AppendUint64(be.AppendUint32(head, uint32(n-1)), now), now)
	buffer := bytes.NewBuffer(be.AppendUint32(head[:recordsAt-4], uint32(n)))
	if compression == 0 {
		buffer.Write(*records)
	} else {
		codec := compression.Codec().NewWriter(buffer)
		_, err := codec.Write(*records)
		if err = errors.Join(err, codec.Close()); err != nil {
			return nil, err
		}
	}
	chunk := buffer.Bytes()
	be.PutUint32(chunk, uint32(len(chunk)-4))
	be.PutUint32(chunk[batchLengthAt:], uint32(len(chunk)-batchLengthAt-4))
	be.PutUint32(chunk[magicAt-4:], ^uint32(0)) // no leader's epoch
	chunk[magicAt] = 2
	return chunk, nil
}

// Seal gives a chunk its producer, its place among that one's messages to a partition, and its checksum.
func Seal(chunk []byte, producer int64, epoch int16, sequence int32) {
	be := binary.BigEndian
	be.PutUint64(chunk[producerAt:], uint64(producer))
	be.PutUint16(chunk[producerAt+8:], uint16(epoch))
	be.PutUint32(chunk[producerAt+10:], uint32(sequence))
	be.PutUint32(chunk[checksumAt:], crc32.Checksum(chunk[attributesAt:], castagnoli))
}

func appendRecord(dst []byte, offset int, m *Outgoing) []byte {
	var space [128]byte
	headers := append(space[:0], 0)
	for i, value := range [...][]byte{m.Version, m.Exact, m.Table} {
		if value != nil {
			name := [...]string{versionHeader, exactHeader, tableHeader}[i]
			headers = append(appendLength(append(binary.AppendVarint(headers, int64(len(name))), name...), value), value...)
			headers[0] += 2 // their number, in zigzag form
		}
	}
	var small [32]byte
	lengths := appendLength(binary.AppendVarint(append(small[:0], 0, 0), int64(offset)), m.Key) // after no attributes, and no time
	beforeKey := len(lengths)
	lengths = appendLength(lengths, m.Value)
	dst = binary.AppendVarint(dst, int64(len(lengths)+len(m.Key)+len(m.Value)+len(headers)))
	dst = append(append(dst, lengths[:beforeKey]...), m.Key...)
	return append(append(append(dst, lengths[beforeKey:]...), m.Value...), headers...)
}

func appendLength(dst, data []byte) []byte {
	if data == nil {
		return binary.AppendVarint(dst, -1)
	}
	return binary.AppendVarint(dst, int64(len(data)))
}

// ReadMessage copies a record that has been fetched.
func ReadMessage(record *protocol.Record) (m formats.Message, err error) {
	read := func(b protocol.Bytes) []byte {
		if b == nil {
			return nil
		}
		data := make([]byte, b.Len())
		_, failure := io.ReadFull(b, data)
		err = errors.Join(err, failure, b.Close())
		return data
	}
	m.Key, m.Value, m.Time = read(record.Key), read(record.Value), record.Time
	for _, h := range record.Headers {
		switch h.Key {
		case versionHeader:
			m.Version = h.Value
		case exactHeader:
			m.Exact = h.Value
		case tableHeader:
			m.Table = h.Value
		case oldKeyHeader:
			m.OldKey = h.Value
		case newKeyHeader:
			m.NewKey = h.Value
		}
	}
	return m, err
}
