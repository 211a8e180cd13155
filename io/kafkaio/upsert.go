package kafkaio

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/beam/element"
	"github.com/tailrace-io/tailrace/internal/beam/pump"
	"github.com/tailrace-io/tailrace/internal/beam/resident"
	"github.com/tailrace-io/tailrace/internal/output/kafkaout"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/io/internal/connector"
)

// sendBytes is how much of a bundle is held before it is sent.
const sendBytes = 4 << 20

func init() { beam.RegisterType(reflect.TypeFor[sendFn]()) }

// Upsert sends any collection of structs to a topic, as the changes of a table, named as database.table, whose key is the
// named columns. A struct sets the row with its key, or deletes it if it has a method Deleted() bool that returns true. A
// [tailrace.ChangeOf] does what its Op says, and describes how fields become columns.
// The messages are those of [Write], and it takes the same options but for [WriteWith].
//
// The last message of each key is its latest element, however bundles are shuffled, retried or run side by side. Latest
// goes by event time, and then by pane, BSN and version. Changes that come straight from a ReadChanges are sent as they
// come, and that source resumes. Any other collection is shuffled by key. If it is unbounded, that costs some state for
// each key, and an element that comes after a later one is dropped.
//
// A bundle fails if the brokers are down for a minute, and the run ends if they refuse a message.
//
// It panics on an invalid argument; [TryUpsert] returns the error.
func Upsert(s beam.Scope, to tailrace.Server, table string, key []string, col beam.PCollection, opts ...WriteOption) {
	connector.Must(TryUpsert(s, to, table, key, col, opts...))
}

// TryUpsert is [Upsert], returning an error where that panics.
func TryUpsert(s beam.Scope, to tailrace.Server, table string, key []string, col beam.PCollection, opts ...WriteOption) (err error) {
	c := configureWrite(opts)
	c.Endpoint, err = endpoint.Parse(to, endpoint.Kafka)
	if len(c.shared) > 0 {
		err = errors.Join(err, errors.New("Upsert takes no WriteWith; shape the elements with a DoFn"))
	}
	schema, schemaErr := element.Schema(col.Type().Type(), table, key)
	if err := errors.Join(err, schemaErr, c.problem, c.Validate()); err != nil {
		return fmt.Errorf("write %s to Kafka: %w", table, err)
	}
	s = s.Scope("kafkaio.Upsert " + table)
	for _, rows := range element.InKeyOrder(s, schema, col) {
		beam.ParDo0(s, &sendFn{ID: rand.Text(), Spec: progress.Encode(c.Spec)}, rows)
	}
	return nil
}

type sendFn struct {
	ID   string
	Spec []byte

	held []tailrace.Batch
	size int
}

func (fn *sendFn) StartBundle() { fn.held, fn.size = nil, 0 }

func (fn *sendFn) ProcessElement(ctx context.Context, row element.Row) error {
	var b tailrace.Batch
	if err := b.UnmarshalBinary(row.Batch); err != nil {
		return err
	}
	fn.held, fn.size = append(fn.held, b), fn.size+len(row.Batch)
	if fn.size < sendBytes {
		return nil
	}
	return fn.FinishBundle(ctx)
}

func (fn *sendFn) FinishBundle(ctx context.Context) error {
	if len(fn.held) == 0 {
		return nil
	}
	defer fn.StartBundle()
	err := resident.With(ctx, fn.ID, "", func(c *connection) error { return c.send(ctx, fn.Spec, fn.held) })
	if errors.Is(err, flow.ErrHalt) {
		return pump.Fatal(ctx, err)
	}
	return err
}

// connection is the sender that the bundles of a worker share.
type connection struct{ sender *kafkaout.Sender }

func (c *connection) send(ctx context.Context, config []byte, changes []tailrace.Batch) error {
	if c.sender == nil {
		var spec kafkaout.Spec
		if err := json.Unmarshal(config, &spec); err != nil {
			return err
		}
		c.sender = spec.NewSender(changes[0].Rows[0].Schema)
	}
	err := c.sender.Send(ctx, changes)
	if err != nil {
		c.Close()
	}
	return err
}

func (c *connection) Close() {
	if c.sender != nil {
		c.sender.Close()
		c.sender = nil
	}
}
