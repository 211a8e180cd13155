package layer

import (
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// findLogs returns the changelogs of those of some tables that have one, in a view or in those of its peers. They are shared.
func findLogs(view *progress.View, names ...tailrace.Name) (map[tailrace.Name]*warehouse.LogStatus, error) {
	return logsWhere(view, func(name tailrace.Name) bool { return slices.Contains(names, name) })
}

func logsWhere(all *progress.View, wanted func(tailrace.Name) bool) (map[tailrace.Name]*warehouse.LogStatus, error) {
	found := logsByName{}
	for _, view := range all.Pipelines() {
		logs, err := progress.Derive(view, ownLogs)
		if err != nil {
			return nil, err
		}
		for name, log := range logs {
			if wanted(name) {
				found.add(log)
			}
		}
	}
	return found, nil
}

type logsByName map[tailrace.Name]*warehouse.LogStatus

// add prefers a changelog that is fed, since a table that has moved to another source may have left one behind.
func (all logsByName) add(log *warehouse.LogStatus) {
	if all[log.Name] == nil || log.Fed {
		all[log.Name] = log
	}
}

// ownLogs returns the changelogs of one pipeline.
func ownLogs(view *progress.View) (logsByName, error) {
	found := logsByName{}
	for _, stream := range view.Streams() {
		logs, err := warehouse.ReadLogs(view, stream)
		if err != nil {
			return nil, err
		}
		for i := range logs {
			logs[i].Busy = logs[i].Busy || replaced(view, stream)
			found.add(&logs[i])
		}
	}
	return found, nil
}

// replaced reports whether a stream's record is from a writer whose successor may not have seen it.
func replaced(view *progress.View, stream string) bool {
	record := view.Get(progress.StreamKey(stream))
	return record != nil && record.Revision < progress.Revision(view.Generation(stream), 0)
}

// isCurrent reports whether a changelog is at its stream's last transaction, and the table can be read as of that.
func isCurrent(log *warehouse.LogStatus) bool { return log.Fed && log.Readable() }

// endOf returns the last boundary that a changelog has published.
func endOf(log *warehouse.LogStatus) position {
	return position{Log: log.ID, BSN: log.Head.Max, Segment: log.Current().ID}
}
