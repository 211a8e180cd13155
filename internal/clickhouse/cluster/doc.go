// Package cluster reaches the servers of a warehouse. One server is a cluster of one shard, with no name and no Keeper.
//
// # Why no server is believed that has lost something
//
// Before a process records progress, it inserts a mark into each shard, and then gives the mark to Keeper (marks.go). So a
// server that has all of Keeper's marks has all that was recorded. Each new connection is checked for that (route.go).
// One to a server on an older copy of its folder, to an empty one, or to another shard, is never made.
//
// Each shard has one replica that is written to and read. Keeper names it, and the name is changed only by comparing and
// setting. A process confirms the name after its rows are stored and before it records them, and again after it has
// read progress. When it turns to another replica, it first waits until that has fetched all that the others have.
//
// Rows reach the other replicas through ClickHouse. Tables and views reach them through align.go, and a replica gets a
// mark only once it has those. The marks themselves are not replicated, so they cannot arrive by any other way.
//
// # What is assumed of Replicated tables
//
// These come from ClickHouse's manual, at clickhouse.com/docs. The embedded engine makes such tables but takes no insert
// into them, so only `make replicas` puts the last three to the test.
//
//   - A table's path may have the macro {uuid} where its CREATE gives a UUID, and then survives RENAME and EXCHANGE
//     (reference/engines/database-engines/atomic).
//   - An insert succeeds only once insert_quorum replicas have it (reference/settings/session-settings/insert-quorum).
//   - SYSTEM SYNC REPLICA returns once a replica has carried out all that the table's log held (sql-reference/statements/system).
//   - With replicated_deduplication_window = 0 no block is dropped as a duplicate
//     (reference/settings/merge-tree-settings/replicated-deduplication-window).
package cluster
