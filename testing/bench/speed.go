package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// firstCopy sets the first copy against ClickHouse's own pull, into a table with the same definition and settings.
// The turn 0 of each is not counted: it warms the servers and the program.
func (b *bench) firstCopy() {
	rows := b.rows(usualRows)
	b.create("copy")
	b.load("copy", rows)
	checksum := b.checksum("copy")
	var ours, theirs []cost
	for turn := range 1 + b.turns {
		p := b.pipeline("copy", turn)
		b.rest()
		ours = append(ours, p.catchUp())
		b.query("CREATE TABLE default.pulled AS %s.`t$rows`", p.name)
		p.finish(checksum)

		theirs = append(theirs, b.pull("copy", "id, k, c, pad"))
		b.requireEqual("default.pulled", checksum)
		b.query("DROP TABLE default.pulled SYNC")
	}
	b.report.contest("first copy", "ClickHouse's mysql()", rows, ours[1:], theirs[1:])
	b.drop("copy")
}

// backlog sets catching up with a binlog of inserts against only decoding it. The turn 0 of each is not counted.
func (b *bench) backlog(database string, rows, each int) {
	b.create(database)
	var pipelines []pipeline
	for turn := range 1 + b.turns {
		pipelines = append(pipelines, b.pipeline(database, turn))
		pipelines[turn].catchUp()
	}
	file, offset := b.head()
	b.write(database, rows, each)
	checksum := b.checksum(database)
	var ours, theirs []cost
	for _, p := range pipelines {
		b.rest()
		ours = append(ours, p.catchUp())
		p.finish(checksum)

		b.rest()
		theirs = append(theirs, b.start(must(os.Executable()), decodeCommand, b.mysql.Addr(), file, offset, strconv.Itoa(rows)).wait(0))
	}
	b.report.contest(fmt.Sprintf("backlog, %d a transaction", each), "go-mysql's bare decoding", rows, ours[1:], theirs[1:])
	b.drop(database)
}

// decodeCommand makes this program the peer, so that it too is measured as a whole process.
const decodeCommand = "decode"

// decode takes a server's address, a binlog file, an offset and a number of rows, and decodes that many.
func decode(ctx context.Context, args []string) error {
	if len(args) != 4 {
		return fmt.Errorf("usage: %s ADDRESS FILE OFFSET ROWS", decodeCommand)
	}
	address, offset, rows := must(netip.ParseAddrPort(args[0])), must(strconv.ParseUint(args[2], 10, 32)), must(strconv.Atoi(args[3]))
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 4242, Host: address.Addr().String(), Port: address.Port(), User: "root", DisableRetrySync: true,
		Logger: slog.New(slog.DiscardHandler),
	})
	defer syncer.Close()
	events := must(syncer.StartSync(mysql.Position{Name: args[1], Pos: uint32(offset)}))
	for rows > 0 {
		if e, ok := must(events.GetEvent(ctx)).Event.(*replication.RowsEvent); ok {
			rows -= len(e.Rows)
		}
	}
	if rows < 0 {
		return fmt.Errorf("the binlog has %d rows more than were written", -rows)
	}
	return nil
}
