package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	fnpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/fnexecution_v1"
	jobpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/jobmanagement_v1"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/prism"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/util/grpcx"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
)

// prismServer is a Prism that can be reached only through this process's memory.
//
// Prism's one public constructor listens on every interface, with no authentication, and its jobs can run commands.
// But it registers its services from descriptions that are public variables. While it starts, those describe services
// that do nothing but hand over the objects that implement them. Its listener is then closed, having never been able to
// take a job, and the objects are served on a pipe.
type prismServer struct {
	jobs   prismJobs
	client jobpb.JobServiceClient
	pipe   *bufconn.Listener
}

// prismJobs is Prism's side that faces submitters.
type prismJobs interface {
	jobpb.JobServiceServer
	Endpoint() string
	Stop()
}

// prismWorkers is Prism's side that faces workers.
type prismWorkers interface {
	fnpb.BeamFnControlServer
	fnpb.BeamFnDataServer
	fnpb.BeamFnStateServer
	fnpb.ProvisionServiceServer
}

const prismStartTimeout = 30 * time.Second

// localPrism returns the Prism that all jobs of this process share.
var localPrism = sync.OnceValues(func() (*prismServer, error) {
	jobs, workers, err := takeOverPrism(prism.CreateJobServer)
	if err != nil {
		return nil, fmt.Errorf("start Prism: %w; it needs a loopback interface that is up", err)
	}
	s := &prismServer{jobs: jobs, pipe: bufconn.Listen(64 << 10)}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(math.MaxInt32), grpc.StreamInterceptor(delayEnds))
	jobpb.RegisterJobServiceServer(server, jobs)
	fnpb.RegisterBeamFnControlServer(server, workers)
	fnpb.RegisterBeamFnDataServer(server, workers)
	fnpb.RegisterBeamFnStateServer(server, workers)
	fnpb.RegisterProvisionServiceServer(server, workers)
	go server.Serve(s.pipe) //nolint:errcheck // It serves for the life of the process, on a pipe that cannot fail.

	conn, err := s.dial()
	if err != nil {
		return nil, fmt.Errorf("connect to Prism: %w", err)
	}
	s.client = jobpb.NewJobServiceClient(conn)
	return s, nil
})

// takeOverPrism starts Prism, and returns its two sides once it has stopped listening.
func takeOverPrism(
	start func(context.Context, prism.Options) (jobpb.JobServiceClient, error),
) (prismJobs, prismWorkers, error) {
	ctx, cancel := context.WithTimeout(context.Background(), prismStartTimeout)
	defer cancel()

	var jobsSide, workersSide atomic.Value
	hidden := "hidden" + rand.Text() + "."
	restore := disguiseServices(hidden, &jobsSide, &workersSide)
	client, err := start(ctx, prism.Options{})
	restore()
	if err != nil {
		return nil, nil, err
	}
	if _, err := client.GetJobs(ctx, &jobpb.GetJobsRequest{}); err != nil {
		return nil, nil, err
	}
	jobs, ok := jobsSide.Load().(prismJobs)
	if !ok {
		return nil, nil, errUnknownPrism
	}
	defer jobs.Stop()

	conn, err := grpcx.DefaultDial(ctx, jobs.Endpoint(), prismStartTimeout)
	if err != nil {
		return nil, nil, err
	}
	method := "/" + hidden + fnpb.BeamFnControl_ServiceDesc.ServiceName + "/" + handOverMethod
	err = conn.Invoke(ctx, method, &jobpb.GetJobsRequest{}, &jobpb.GetJobsResponse{})
	if err := errors.Join(err, conn.Close()); err != nil {
		return nil, nil, err
	}
	workers, ok := workersSide.Load().(prismWorkers)
	if !ok {
		return nil, nil, errUnknownPrism
	}
	return jobs, workers, nil
}

const handOverMethod = "GetJobs"

var errUnknownPrism = errors.New("this version of Beam's Prism cannot be confined; build with the Beam that Tailrace requires")

// disguiseServices disguises all that Prism serves. A server keeps what it was given, so the descriptions can be
// restored as soon as Prism has registered them.
func disguiseServices(prefix string, jobsSide, workersSide *atomic.Value) (restore func()) {
	// The job service keeps its name, since the client that Prism returns is the only way to learn its port.
	restores := []func(){disguise(&jobpb.JobService_ServiceDesc, "", jobsSide)}
	for _, desc := range []*grpc.ServiceDesc{
		&jobpb.ArtifactStagingService_ServiceDesc, &jobpb.ArtifactRetrievalService_ServiceDesc,
		&fnpb.BeamFnControl_ServiceDesc, &fnpb.BeamFnData_ServiceDesc, &fnpb.BeamFnState_ServiceDesc,
		&fnpb.BeamFnLogging_ServiceDesc, &fnpb.ProvisionService_ServiceDesc,
	} {
		restores = append(restores, disguise(desc, prefix, workersSide))
	}
	return func() {
		for _, restore := range restores {
			restore()
		}
	}
}

// disguise puts a prefix before a service's name, and replaces its unary methods with one that stores the object that
// implements the service. It leaves the streams alone, since clients read their descriptions.
func disguise(desc *grpc.ServiceDesc, prefix string, into *atomic.Value) (restore func()) {
	name, methods := desc.ServiceName, desc.Methods
	desc.ServiceName = prefix + name
	desc.Methods = []grpc.MethodDesc{{
		MethodName: handOverMethod,
		Handler: func(service any, _ context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			into.Store(service)
			return &jobpb.GetJobsResponse{}, nil
		},
	}}
	return func() { desc.ServiceName, desc.Methods = name, methods }
}

func (s *prismServer) dial() (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///prism",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.pipe.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStreamInterceptor(guardControl),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
}

type prismKey struct{}

// route returns a context for a worker harness, which sends all of its connections to this Prism.
func (s *prismServer) route(ctx context.Context) context.Context {
	return context.WithValue(ctx, prismKey{}, s)
}

// hookDialer makes Beam's dialer heed [prismServer.route], and leaves every other connection to the dialer that the
// program had chosen. A harness has no other way to be given a connection. [Run] calls it before anything dials.
var hookDialer = sync.OnceFunc(func() {
	network := grpcx.Dial
	grpcx.Dial = func(ctx context.Context, endpoint string, timeout time.Duration) (*grpc.ClientConn, error) {
		if s, ok := ctx.Value(prismKey{}).(*prismServer); ok {
			return s.dial()
		}
		return network(ctx, endpoint, timeout)
	}
})
