package progress

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

// slowBackend tells of the keys of each insert, and ends it as it is told.
type slowBackend struct {
	backend
	began chan []string
	end   chan error
}

func (b slowBackend) insert(ctx context.Context, records []*Record) error {
	var keys []string
	for _, r := range records {
		keys = append(keys, r.Key)
	}
	slices.Sort(keys)
	b.began <- keys
	select {
	case err := <-b.end:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestWritesThatWaitShareAnInsert(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, server := newGrouper(), slowBackend{began: make(chan []string, 1), end: make(chan error)}
		put := func(ctx context.Context, key string) chan error {
			done := make(chan error, 1)
			go func() { done <- g.insert(ctx, server, []*Record{{Key: key}}) }()
			synctest.Wait()
			return done
		}
		wantInsert := func(want ...string) {
			t.Helper()
			if got := <-server.began; !slices.Equal(got, want) {
				t.Fatalf("an insert has %v, want %v", got, want)
			}
		}
		wantOutcome := func(want error, writes ...chan error) {
			t.Helper()
			for _, done := range writes {
				if err := <-done; !errors.Is(err, want) {
					t.Fatalf("a write ended with %v, want %v", err, want)
				}
			}
		}

		first := put(t.Context(), "a")
		wantInsert("a")
		leading, stopLeading := context.WithCancel(t.Context())
		impatient, giveUp := context.WithCancel(t.Context())
		leader, c, d, e := put(leading, "b"), put(t.Context(), "c"), put(t.Context(), "d"), put(impatient, "e")
		giveUp()
		wantOutcome(context.Canceled, e)
		server.end <- nil
		wantOutcome(nil, first)
		wantInsert("b", "c", "d")

		stopLeading()
		wantOutcome(context.Canceled, leader)
		wantInsert("c", "d")
		full := errors.New("the disk is full")
		server.end <- full
		wantOutcome(full, c, d)
	})
}
