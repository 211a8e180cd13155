package runner

import (
	"slices"
	"time"

	fnpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/fnexecution_v1"
	"google.golang.org/grpc"
)

// answerLead is ample for a worker to answer for a bundle whose outputs it has closed.
const answerLead = time.Millisecond

// dataStream holds the end of a bundle's output back a little, so that Prism gets the bundle's answer first. Either order
// is correct, but in the other Prism spins on a core until the answer comes.
type dataStream struct{ grpc.ServerStream }

// delayEnds is an interceptor that makes each stream a [dataStream].
func delayEnds(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return handle(service, dataStream{stream})
}

func (s dataStream) RecvMsg(message any) error {
	err := s.ServerStream.RecvMsg(message)
	if elements, ok := message.(*fnpb.Elements); ok && slices.ContainsFunc(elements.GetData(), (*fnpb.Elements_Data).GetIsLast) {
		time.Sleep(answerLead)
	}
	return err
}
