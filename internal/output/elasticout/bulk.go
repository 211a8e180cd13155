package elasticout

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/output/inventory"
)

const (
	// requestBytes is within the 10 MiB that the smallest hosted clusters take.
	requestBytes = 8 << 20
	bulkPath     = "/_bulk?filter_path=items.*.status,items.*.error"
)

// action is one item of a bulk request.
type action struct {
	lines  []byte
	delete bool
	// settled says that it needs no sending again. Fault is then why it was refused, and otherwise why it does.
	settled bool
	fault   error
}

// appendAction appends an action's lines. A delete has no document.
func (d *destination) appendAction(dst []byte, at place, version uint64, document []byte) []byte {
	verb := "delete"
	version *= 2
	if document != nil {
		verb, version = "index", version+1
	}
	if d.Upsert {
		verb = "update"
	}
	dst = formats.AppendString(append(append(append(dst, `{"`...), verb...), `":{"_index":`...), at.index)
	dst = formats.AppendString(append(dst, `,"_id":`...), at.id)
	if len(at.routing) > 0 {
		dst = formats.AppendString(append(dst, `,"routing":`...), at.routing)
	}
	if d.Upsert {
		return append(appendUpsert(append(dst, `,"retry_on_conflict":5}}`+"\n"...), at.owner, version, document), '\n')
	}
	dst = append(strconv.AppendUint(append(dst, `,"version_type":"external","version":`...), version, 10), "}}\n"...)
	if document == nil {
		return dst
	}
	return append(append(dst, document...), '\n')
}

func (t *table) Send(ctx context.Context, _ int, changes []deliver.Change) (int, error) {
	netted := inventory.Net(changes)
	actions, prepared := make([]*action, len(netted)), map[string]bool{}
	var all, scratch []byte
	for i, c := range netted {
		at, a := placeOf(c.Key), &action{delete: c.Op == tailrace.Delete}
		if !prepared[string(at.index)] { // a delete too would have the server make the index
			prepared[string(at.index)] = true
			if err := t.prepare(ctx, string(at.index)); err != nil {
				return 0, err
			}
		}
		var document []byte
		actions[i] = a
		if !a.delete {
			scratch, a.fault = t.appendDocument(scratch[:0], c.Rows, c.Row)
			document, a.settled = scratch, a.fault != nil
		}
		if cap(all) < len(document)+4<<10 {
			all = make([]byte, 0, len(document)+128<<10)
		}
		a.lines = t.appendAction(all, at, c.Version, document)
		all = a.lines[len(a.lines):]
	}
	err := t.bulk(ctx, actions)
	for i, a := range actions {
		if !a.settled {
			for n := range changes {
				if &changes[n] == netted[i] {
					return n, err
				}
			}
		}
		netted[i].Refusal = a.fault
	}
	return len(changes), nil
}

// bulk settles actions. It repeats those that the server was too busy for while some get through, and otherwise
// returns an error.
func (d *destination) bulk(ctx context.Context, actions []*action) error {
	settled := func(a *action) bool { return a.settled }
	pending := slices.DeleteFunc(slices.Clone(actions), settled)
	for backoff := (retry.Backoff{}); ; {
		before := len(pending)
		if err := d.post(ctx, pending); err != nil {
			return err
		}
		pending = slices.DeleteFunc(pending, settled)
		if len(pending) == 0 {
			return nil
		} else if len(pending) == before {
			return pending[0].fault
		}
		if err := retry.Sleep(ctx, backoff.Next()); err != nil {
			return err
		}
	}
}

// malformed has the errors with which one bad action fails a whole request.
var malformed = []string{"action_request_validation_exception", "x_content_parse_exception", "json_parse_exception"}

// post sends actions once, in as few requests as fit. One that is refused whole is sent again in halves.
func (d *destination) post(ctx context.Context, actions []*action) error {
	for len(actions) > 0 {
		size, n := len(actions[0].lines), 1
		for limit := int(d.limit.Load()); n < len(actions) && size+len(actions[n].lines) <= limit; n++ {
			size += len(actions[n].lines)
		}
		err := d.request(ctx, actions[:n], size)
		f := failureOf(err)
		switch tooLarge := f.Status == http.StatusRequestEntityTooLarge; {
		case tooLarge && n > 1:
			d.limit.Store(int64(size / 2))
			continue
		case tooLarge:
			actions[0].settled, actions[0].fault, err = true, fmt.Errorf("the document takes %d bytes, which is more than the server takes in a request (%w); "+
				"raise http.max_content_length, or leave a column out", size, err), nil
		case f.Status != http.StatusBadRequest || !slices.Contains(malformed, f.Type):
		case n == 1:
			actions[0].settled, actions[0].fault, err = true, err, nil
		default:
			if err = d.post(ctx, actions[:n/2]); err == nil {
				err = d.post(ctx, actions[n/2:n])
			}
		}
		if err != nil {
			return err
		}
		actions = actions[n:]
	}
	return nil
}

func (d *destination) request(ctx context.Context, actions []*action, size int) error {
	body := make([]byte, 0, size) // not reused, since a transport may still be reading it after an early answer
	for _, a := range actions {
		body = append(body, a.lines...)
	}
	type result struct {
		Status int
		Error  *cause
	}
	var answer struct {
		Items []struct{ Index, Update, Delete result }
	}
	if err := d.call(ctx, http.MethodPost, bulkPath, body, &answer); err != nil {
		return err
	}
	if len(answer.Items) != len(actions) {
		return fmt.Errorf("%s gave %d results for %d actions: %w", d.Endpoint, len(answer.Items), len(actions), ErrVersion)
	}
	for i, item := range answer.Items {
		r := item.Index
		if d.Upsert {
			r = item.Update
		} else if actions[i].delete {
			r = item.Delete
		}
		d.judge(actions[i], r.Status, r.Error)
	}
	return nil
}

// passing reports whether an error of status 400 says nothing about the document. An alias that cannot be written to
// has no type of error of its own.
func passing(why cause) bool {
	return why.Type == "index_closed_exception" || why.Type == "validation_exception" ||
		why.Type == "illegal_argument_exception" && strings.HasPrefix(why.Reason, "no write index is defined")
}

func (d *destination) judge(a *action, status int, why *cause) {
	if status/100 == 2 || status == http.StatusNotFound && a.delete || status == http.StatusConflict && !d.Upsert {
		a.settled, a.fault = true, nil
		return
	}
	f := &Failure{Status: status}
	if why != nil {
		f.cause = *why
	}
	a.fault = f
	if status == http.StatusBadRequest && !passing(f.cause) {
		a.settled, a.fault = true, fmt.Errorf("%w; change the row, or the index's mapping", f)
	}
}

// Remove implements [deliver.Sweeper]. A handle is a key.
func (d *destination) Remove(ctx context.Context, handles [][]byte, version uint64) error {
	var actions []*action
	for _, handle := range handles {
		actions = append(actions, &action{lines: d.appendAction(nil, placeOf(handle), version, nil), delete: true})
	}
	err := d.bulk(ctx, actions)
	if refused := slices.IndexFunc(actions, func(a *action) bool { return a.settled && a.fault != nil }); refused >= 0 {
		err = errors.Join(err, actions[refused].fault)
	}
	return err
}
