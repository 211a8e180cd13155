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
//
// # Cloud and Replicated databases
//
// There the servers pass DDL on, and one address may hide several replicas (service.go). Keeper still names one replica,
// by its identity, and each connection is made anew until it leads to that one. So a process reads what it has written
// without relying on replication, which matters only when another replica takes over. No table moves between databases,
// and no ALTER mixes kinds of command, since a Replicated database refuses both (DatabaseReplicated.cpp and
// InterpreterAlterQuery.cpp in ClickHouse's source).
//
// Neither can be run in the tests, so all of these are only assumed:
//
//   - A Replicated database runs DDL first on the server that got it, and gives a ReplicatedMergeTree with no arguments a
//     path by its UUID (reference/engines/database-engines/replicated).
//   - SYSTEM SYNC DATABASE REPLICA returns once a replica has run all DDL in the database's log (sql-reference/statements/system).
//   - Cloud makes every MergeTree a SharedMergeTree, in which an acknowledged insert is stored for all replicas, and a
//     query under select_sequential_consistency sees it (products/cloud/features/infrastructure/shared-merge-tree).
//   - Cloud's catalog is one sequence of versions, so a replica that has run one DDL statement has run all earlier ones
//     (reference/engines/database-engines/shared).
package cluster
