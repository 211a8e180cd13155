package runner

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
)

// shortStream brings one request, and ends.
type shortStream struct {
	grpc.ClientStream
	ended bool
}

func (*shortStream) SendMsg(any) error { return nil }

func (s *shortStream) RecvMsg(any) error {
	if s.ended {
		return io.EOF
	}
	s.ended = true
	return nil
}

func TestAControlStreamEndsAfterItsLastAnswer(t *testing.T) {
	for name, answers := range map[string]bool{"a bundle that finishes": true, "a bundle that hangs": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				stream := &controlStream{ClientStream: &shortStream{}}
				if err := stream.RecvMsg(nil); err != nil {
					t.Fatal(err)
				}
				ended := make(chan error, 1)
				go func() { ended <- stream.RecvMsg(nil) }()
				synctest.Wait()
				if len(ended) > 0 {
					t.Fatal("the stream ended with a request unanswered")
				}
				if answers {
					if err := stream.SendMsg(nil); err != nil {
						t.Fatal(err)
					}
				}
				if err := <-ended; !errors.Is(err, io.EOF) {
					t.Errorf("the stream ended with %v, want EOF", err)
				}
			})
		})
	}
}
