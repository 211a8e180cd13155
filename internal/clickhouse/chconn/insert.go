package chconn

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
)

// Column is a column of a block, in ClickHouse's Native format. The server converts it to the table's type.
type Column struct {
	Name string
	Type string
	Rows int
	// Nulls is there only for a Nullable type.
	Nulls []byte
	Data  []byte
}

// Strings returns a String column.
func Strings(name string, values ...string) Column {
	c := Column{Name: name, Type: "String", Rows: len(values)}
	for _, v := range values {
		c.Data = append(binary.AppendUvarint(c.Data, uint64(len(v))), v...)
	}
	return c
}

// Numbers returns a UInt64 column.
func Numbers(name string, values ...uint64) Column {
	c := Column{Name: name, Type: "UInt64", Rows: len(values), Data: make([]byte, 8*len(values))}
	for i, v := range values {
		binary.LittleEndian.PutUint64(c.Data[8*i:], v)
	}
	return c
}

// wireColumn is a Column as the driver wants it.
type wireColumn struct{ c Column }

func (w wireColumn) Type() proto.ColumnType { return proto.ColumnType(w.c.Type) }
func (w wireColumn) Rows() int              { return w.c.Rows }

func (w wireColumn) EncodeColumn(b *proto.Buffer) {
	b.PutRaw(w.c.Nulls)
	b.PutRaw(w.c.Data)
}

func (w wireColumn) WriteColumn(to *proto.Writer) {
	if len(w.c.Nulls) > 0 {
		to.ChainWrite(w.c.Nulls)
	}
	to.ChainWrite(w.c.Data)
}

func input(block []Column) proto.Input {
	var in proto.Input
	for _, c := range block {
		in = append(in, proto.InputColumn{Name: c.Name, Data: wireColumn{c}})
	}
	return in
}

func insertQuery(table tailrace.Name, block []Column) ch.Query {
	names := List(block, func(c Column) string { return Quote(c.Name) })
	return ch.Query{
		Body: "INSERT INTO " + QuoteName(table) + " (" + names + ") VALUES", Input: input(block),
		// Merging the rows of one insert costs more than it saves.
		Settings: []ch.Setting{{Key: "optimize_on_insert", Value: "0"}},
	}
}

// Insert writes one block, which is stored whole or not at all within each partition.
func (p *Pool) Insert(ctx context.Context, table tailrace.Name, block ...Column) error {
	q := insertQuery(table, block)
	return p.despiteViews(ctx, table, q, p.Do(ctx, q))
}

// Insertion is an INSERT that takes one block after another, and lets the server make large parts of small blocks.
// What it has taken is sure to be stored only once Finish has succeeded.
type Insertion struct {
	blocks chan []Column
	sent   chan struct{}
	done   chan struct{}
	err    error
	abort  context.CancelFunc
}

// AsOneBlock has the server hold the blocks of an insertion until its end, and then store them as [Pool.Insert] would.
var AsOneBlock = []ch.Setting{{Key: "min_insert_block_size_rows", Value: "1099511627776"}, {Key: "min_insert_block_size_bytes", Value: "1099511627776"}}

// Begin starts an insertion of blocks with the columns of the first, and sends that.
func (p *Pool) Begin(ctx context.Context, table tailrace.Name, first []Column, settings ...ch.Setting) (*Insertion, error) {
	ctx, abort := context.WithCancel(ctx)
	in := &Insertion{blocks: make(chan []Column), sent: make(chan struct{}, 1), done: make(chan struct{}), abort: abort}
	q := insertQuery(table, first)
	q.Settings = append(q.Settings, settings...)
	q.OnInput = func(ctx context.Context) error {
		in.sent <- struct{}{}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case block, more := <-in.blocks:
			if more {
				copy(q.Input, input(block))
				return nil
			}
			q.Input[0].Data = wireColumn{}
			return io.EOF
		}
	}
	go func() {
		defer close(in.done)
		defer abort()
		in.err = p.Do(ctx, q)
	}()
	return in, in.flushed()
}

func (in *Insertion) flushed() error {
	select {
	case <-in.sent:
		return nil
	case <-in.done:
		return in.err
	}
}

// Send sends a block, whose buffers are free again when it returns. After an error the insertion is over.
func (in *Insertion) Send(block []Column) error {
	select {
	case in.blocks <- block:
		return in.flushed()
	case <-in.done:
		return in.err
	}
}

// Finish waits until everything is stored.
func (in *Insertion) Finish() error {
	close(in.blocks)
	<-in.done
	return in.err
}

// Abort gives the insertion up. It may be nil.
func (in *Insertion) Abort() {
	if in != nil {
		in.abort()
		<-in.done
	}
}
