package httpout

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

const (
	idempotencyHeader = "Idempotency-Key"
	versionHeader     = "Tailrace-Version"
	opHeader          = "Tailrace-Op"
)

var opNames = [...]string{tailrace.Insert: "insert", tailrace.UpdateAfter: "update", tailrace.Delete: "delete"}

// attempt is one request to be made.
type attempt struct {
	// changes has one, unless there are batches.
	changes []deliver.Change
	// renewal, where it is not 0, gives the request another idempotency key. Bodiless leaves its row out.
	renewal  uint64
	bodiless bool
}

// appendBody appends a change's row, or else an array of a batch's changes. Their versions are text, for readers that
// hold numbers as doubles.
func (t *table) appendBody(dst []byte, a attempt) []byte {
	if a.bodiless {
		return dst
	} else if !t.Batches {
		return t.body.AppendRow(dst, a.changes[0].Rows, a.changes[0].Row)
	}
	opening := byte('[')
	for _, c := range a.changes {
		dst = fmt.Appendf(append(append(dst, opening), t.names...), `"op":"%s","version":"%d","row":`, opNames[c.Op], c.Version)
		dst, opening = append(t.body.AppendRow(dst, c.Rows, c.Row), '}'), ','
	}
	return append(dst, ']')
}

func (t *table) request(ctx context.Context, a attempt) (*http.Request, error) {
	common := t.common.Load()
	if common == nil {
		header, err := t.header()
		if err != nil {
			return nil, err
		}
		common = &header
		t.common.Store(common)
	}
	c, resource := &a.changes[0], t.fixed
	if resource == "" {
		resource = string(c.Key)
	}
	// The key covers the content too, so that no receiver drops a request which changed options have made another.
	summed := append(make([]byte, 0, len(t.identity)+len(resource)+512), t.identity...)
	if renewal := cmp.Or(a.renewal, c.Retry); renewal != 0 {
		summed = binary.BigEndian.AppendUint64(summed, renewal)
	}
	summed = append(append(binary.BigEndian.AppendUint64(summed, c.Version), byte(c.Op)), resource...)
	start, method := len(summed), t.Methods.of(c.Op)
	summed = t.appendBody(summed, a)
	if t.Batches {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, t.origin+resource, bytes.NewReader(summed[start:]))
	if err != nil {
		return nil, fmt.Errorf("%w: the URL of %s: %w", flow.ErrHalt, t.Endpoint, withoutURL(err))
	}
	sum := sha256.Sum256(summed)
	id := hex.EncodeToString(sum[:16])
	maps.Copy(request.Header, *common)
	request.Header[idempotencyHeader] = []string{`"` + id + `"`}
	if !t.Batches {
		request.Header[versionHeader], request.Header[opHeader] = []string{strconv.FormatUint(c.Version, 10)}, []string{opNames[c.Op]}
	}
	if t.key != nil {
		sign(request.Header, t.key, id, summed[start:])
	}
	if host := (*common)["Host"]; host != nil {
		request.Host = host[0]
	}
	return request, nil
}
