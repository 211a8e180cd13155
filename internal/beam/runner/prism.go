package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
	jobpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/jobmanagement_v1"

	"github.com/tailrace-io/tailrace/internal/beam/pump"
)

// cancelAfter is how long an interrupted job has to fail by itself, as it does when it has a source of ours. Prism
// frees more of a job that has failed than of one that was cancelled.
const cancelAfter = 500 * time.Millisecond

// runOnPrism runs each connected part of the graph as a job of its own, and ends them all when one fails. Prism runs
// only eight bundles of a job at a time, so in one job eight branches that wait would hold up all the others.
func runOnPrism(ctx context.Context, edges []*graph.MultiEdge, name string) error {
	server, err := localPrism()
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	job := pump.NewJob(ctx, func(_ string, err error) { fail(err) })
	job.IdleBundle = 10 * time.Second
	workers, err := startPool(server.route(job.Attach(context.WithoutCancel(ctx))))
	if err != nil {
		return err
	}
	defer workers.close()
	env, err := workers.environment()
	if err != nil {
		return err
	}

	var parts sync.WaitGroup
	for _, part := range connectedParts(edges) {
		request, err := newRequest(name, part, env, nil)
		if err != nil {
			fail(err)
			break
		}
		parts.Go(func() { server.run(ctx, request, workers, fail) })
	}
	parts.Wait()
	err = context.Cause(ctx)
	if closeErr := job.Close(); err == nil {
		return closeErr
	}
	return err
}

// run runs one job, and calls fail as soon as it has failed. It then waits for Prism to stop a worker, since Prism
// panics if the pool is gone before it has started every one.
func (s *prismServer) run(ctx context.Context, request *jobpb.PrepareJobRequest, workers *pool, fail func(error)) {
	// Prism never forgets a job, and a daemon starts one after every failure.
	defer func() { request.Pipeline.Components = nil }()
	prepared, err := s.jobs.Prepare(ctx, request)
	if err != nil {
		fail(fmt.Errorf("prepare job: %w", err))
		return
	}
	id := prepared.GetPreparationId()
	if _, err := s.jobs.Run(ctx, &jobpb.RunJobRequest{PreparationId: id}); err != nil {
		fail(fmt.Errorf("start job: %w", err))
		return
	}

	watch, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-watch.Done():
		case <-time.After(cancelAfter):
			_, _ = s.jobs.Cancel(watch, &jobpb.CancelJobRequest{JobId: id}) // Prism's Cancel has no errors.
			// A job that ends just as it is cancelled stays in the state CANCELLING for good.
			time.AfterFunc(cancelAfter, stopWatching)
		}
	})()
	if err := await(watch, s.client, id); err != nil {
		fail(err)
	}
	<-workers.stopped
}

// connectedParts groups the transforms that are linked by collections, keeping their order.
func connectedParts(edges []*graph.MultiEdge) [][]*graph.MultiEdge {
	parent := make([]int, len(edges))
	root := func(i int) int {
		for parent[i] != i {
			i = parent[i]
		}
		return i
	}
	producer := map[*graph.Node]int{}
	for i, edge := range edges {
		parent[i] = i
		for _, out := range edge.Output {
			producer[out.To] = i
		}
	}
	for i, edge := range edges {
		for _, in := range edge.Input {
			parent[root(i)] = root(producer[in.From])
		}
	}

	byRoot := make([][]*graph.MultiEdge, len(edges))
	for i, edge := range edges {
		byRoot[root(i)] = append(byRoot[root(i)], edge)
	}
	return slices.DeleteFunc(byRoot, func(part []*graph.MultiEdge) bool { return part == nil })
}
