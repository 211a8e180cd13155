package mysqlsource

import (
	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// copyRequest is a reason to copy a table, which is acted on at the next transaction boundary.
type copyRequest struct {
	reason string
	// asked says that a person asked for it, and onlyAsked that no other reason came before.
	asked, onlyAsked bool
}

const firstCopy = "first copy"

// requestCopy asks for a table to be copied, unless it is to stay stopped or the open transaction does not concern it.
func (ts *tableSet) requestCopy(origin tailrace.Name, reason string) {
	t := ts.byName[origin]
	if _, requested := ts.requests[origin]; requested || ts.pos.txn.repeated && ts.pos.txn.begun || ts.muted(t) || !ts.Selects(origin) {
		return
	}
	if t == nil || !t.Hold {
		ts.forceCopy(origin, copyRequest{reason: reason})
	}
}

// forceCopy asks for a copy whatever the table's state. What the open transaction has changed in it no longer counts.
func (ts *tableSet) forceCopy(origin tailrace.Name, r copyRequest) {
	_, earlier := ts.requests[origin]
	r.onlyAsked = r.asked && !earlier && !ts.pos.txn.begun
	ts.requests[origin] = r
	if t := ts.byName[origin]; t != nil {
		t.requested = true
		if t.touched {
			ts.out.tears = append(ts.out.tears, tailrace.Tear{Origin: origin, After: ts.pos.at.Version})
		}
	}
}

// requestCopies asks for all tables that have not stopped.
func (ts *tableSet) requestCopies(reason string) {
	for origin, t := range ts.byName {
		if t.State != tablestate.Stopped {
			ts.requestCopy(origin, reason)
		}
	}
}

// addSelected takes on the tables that the configuration selects and the reader does not know.
func (ts *tableSet) addSelected() error {
	all, err := catalog.List(ts.ctx, ts.server)
	for _, origin := range ts.Selected(all) {
		if ts.absent(origin) {
			ts.requestCopy(origin, firstCopy)
		}
	}
	return err
}
