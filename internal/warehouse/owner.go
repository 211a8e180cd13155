package warehouse

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// ownedFor is how long a writer trusts that it has not been replaced, where all it sends is rows.
const ownedFor = 2 * time.Second

// owner is one generation's hold on a stream. All parts of the stream's writer act through it.
type owner struct {
	*server
	name       string
	generation uint64
	reporter   *progress.Reporter
}

// owns returns an error if the writer had been replaced at most maxAge ago.
func (o *owner) owns(ctx context.Context, maxAge time.Duration) error {
	return o.store.Owns(ctx, o.name, o.generation, maxAge)
}

// errGivenUp says that the run was asked to stop while the warehouse was out of reach. The next run repeats the batch.
var errGivenUp = errors.New("the run is stopping")

// errUnfit marks a refusal of our own that no retry cures.
var errUnfit = errors.New("cannot be stored")

// permanent reports whether an error would come again, so that the table must do without. Anything else, be it a full
// disk, too many parts or a missing grant, holds the stream until it is cured.
func permanent(err error) bool {
	switch proto.Error(chconn.Code(err)) {
	case proto.ErrUnknownTable, proto.ErrUnknownDatabase, proto.ErrNoSuchColumnInTable, proto.ErrUnknownIdentifier,
		proto.ErrNotFoundColumnInBlock, proto.ErrThereIsNoColumn, proto.ErrTypeMismatch, proto.ErrCannotConvertType,
		proto.ErrSyntaxError, proto.ErrUnknownFunction, proto.ErrUnknownSetting, proto.ErrIllegalTypeOfArgument,
		proto.ErrIllegalColumn, proto.ErrBadArguments, proto.ErrNumberOfArgumentsDoesntMatch, proto.ErrNotImplemented,
		proto.ErrArgumentOutOfBound, proto.ErrDuplicateColumn, proto.ErrAlterOfColumnIsForbidden,
		proto.ErrCannotParseText, proto.ErrCannotParseNumber, proto.ErrCannotParseInputAssertionFailed,
		proto.ErrCannotParseBool, proto.ErrCannotInsertNullInOrdinaryColumn, proto.ErrIllegalAggregation,
		proto.ErrUnknownPolicy, proto.ErrViolatedConstraint, proto.ErrIllegalDivision, proto.ErrDecimalOverflow,
		proto.ErrAttemptToReadAfterEOF, proto.ErrBadTTLExpression:
		return true
	}
	return errors.Is(err, ErrTaken) || errors.Is(err, errUnfit)
}

// denied reports whether the user lacks a privilege.
func denied(err error) bool { return proto.Error(chconn.Code(err)) == proto.ErrAccessDenied }

// retry repeats an operation until it succeeds or fails for good. Once the run is stopping, it gives up after a second.
func (o *owner) retry(ctx context.Context, do func() error) error {
	firstFailure := sync.OnceValue(time.Now)
	err := retry.Policy{
		Permanent: func(err error) bool { return permanent(err) || progress.Final(err) || ctx.Err() != nil },
		Failed:    o.reporter.Failed,
		Sleep:     func(ctx context.Context, d time.Duration) error { return o.sleepUnlessStopping(ctx, d, firstFailure()) },
	}.Do(ctx, do)
	if err == nil {
		o.reporter.Recovered(ctx)
	}
	return err
}

func (o *owner) sleepUnlessStopping(ctx context.Context, d time.Duration, failingSince time.Time) error {
	for until := time.Now().Add(d); time.Now().Before(until); {
		o.store.Poll(ctx, time.Second)
		if o.store.Stopping() && time.Since(failingSince) > time.Second {
			return errGivenUp
		}
		if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
