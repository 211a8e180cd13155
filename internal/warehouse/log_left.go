package warehouse

import (
	"context"
	"log/slog"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// A changelog that leaves the configuration keeps its options for one more lifetime, and is written to as before. So if
// it comes back in that time, it has missed nothing.

// configureLog gives a changelog the options of the configuration, unless its own have left that.
func (s *Sink) configureLog(l *Log) {
	own, want := s.ownChangelog(l.Name).Enabled, s.Changelog(l.Name)
	if !own && (!want.Enabled || l.Options.Enabled && !l.lapsed()) {
		l.leave()
		return
	}
	l.Options, l.Left = want, time.Time{}
	l.Options.Enabled = own
}

func (l *Log) leave() {
	if !l.Left.IsZero() {
		return
	}
	if l.Options.Lifetime == 0 { // an earlier version did not record it, and a guess could be too short
		l.Options = rules.Changelog{Lifetime: rules.MaxAge, Shards: l.Shards, Tiering: l.Current().Tiers}
	}
	l.Left = time.Now()
	slog.Warn("the configuration no longer has the options of a changelog, which keeps them for one more lifetime",
		"table", l.Name.String(), "until", l.Expires().Format(time.RFC3339))
}

// Expires returns the end of the last lifetime of a changelog that has left the configuration.
func (l *Log) Expires() time.Time { return l.Left.Add(l.Options.Lifetime) }

func (l *Log) lapsed() bool { return !l.Left.IsZero() && time.Now().After(l.Expires()) }

func (p *planner) dropLapsed(l *Log) {
	slog.Info("dropping a changelog that left the configuration a lifetime ago", "table", l.Name.String())
	p.dropLog(l)
}

// ExpireLeft drops the changelogs of a stream that left the configuration a lifetime ago, and its dropped rows that are
// due. It returns the times at which the others expire.
func ExpireLeft(ctx context.Context, store *progress.Store, name string) (due []time.Time, _ error) {
	err := amend(ctx, store, name, func(p *planner) error {
		p.expireDropped()
		for _, d := range p.recorded.Dropped {
			due = append(due, d.Until)
		}
		for _, l := range p.sortedLogs() {
			l.leave()
			if l.lapsed() {
				p.dropLapsed(l)
			} else {
				due = append(due, l.Expires())
			}
		}
		return nil
	})
	return due, err
}
