package runner

import (
	"context"
	"sync/atomic"
	"time"

	fnpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/fnexecution_v1"
	"google.golang.org/grpc"
)

// answerWait is how long the end of a control stream waits for bundles that are still running.
const answerWait = time.Second

// controlStream hides its end from a worker harness until the harness has answered every request. At the end the
// harness closes the channel that its bundles answer on, and a bundle that finishes at that instant panics.
type controlStream struct {
	grpc.ClientStream
	unanswered atomic.Int64
}

// guardControl is an interceptor that makes a harness's control stream a [controlStream].
func guardControl(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, opts...)
	if err != nil || desc != &fnpb.BeamFnControl_ServiceDesc.Streams[0] {
		return stream, err
	}
	return &controlStream{ClientStream: stream}, nil
}

// SendMsg refuses to tell of a bundle's progress. Prism then stops asking, which it would do ten times a second for each
// branch, only to split what must not be split.
func (s *controlStream) SendMsg(response any) error {
	if answer, ok := response.(*fnpb.InstructionResponse); ok && answer.GetProcessBundleProgress() != nil {
		response = &fnpb.InstructionResponse{InstructionId: answer.GetInstructionId(), Error: "progress is reported at the bundle's end"}
	}
	s.unanswered.Add(-1)
	return s.ClientStream.SendMsg(response)
}

func (s *controlStream) RecvMsg(request any) error {
	err := s.ClientStream.RecvMsg(request)
	if err == nil {
		s.unanswered.Add(1)
		return nil
	}
	deadline := time.Now().Add(answerWait)
	for s.unanswered.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	return err
}
