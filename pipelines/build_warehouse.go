package pipelines

import (
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/io/clickhouseio"
)

func writeOptions(c *config.Config) []clickhouseio.WriteOption {
	opts := []clickhouseio.WriteOption{clickhouseio.WriteTimeZone(c.TimeZone), clickhouseio.WriteChangelogs(c.Changelogged()...)}
	for i, entry := range c.Layouts {
		layout := entry.Options
		table := clickhouseio.Table{
			Types: layout.Types, OrderBy: layout.OrderBy, PartitionBy: layout.PartitionBy, Settings: layout.Settings,
			ClampDates: layout.ClampDates, Tiering: clickhouseio.Tiering(layout.Tiering),
			Indexes: layout.Indexes, Codecs: layout.Codecs, Final: layout.Final, Whole: layout.Whole, KeepDropped: layout.KeepDropped,
		}
		if h := layout.History; h != nil {
			table.History = &clickhouseio.History{Keep: h.Keep, Tiering: clickhouseio.Tiering(h.Tiering)}
		}
		if log := c.Changelogs[i].Options; log.Enabled {
			table.Changelog = &clickhouseio.Changelog{
				Lifetime: log.Lifetime, Shards: log.Shards, RowDeduplicate: log.RowDeduplicate, Tiering: clickhouseio.Tiering(log.Tiering),
			}
		}
		opts = append(opts, clickhouseio.WriteTable(entry.Pattern, table))
	}
	return opts
}
