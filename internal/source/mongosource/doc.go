// Package mongosource reads the collections of a MongoDB replica set or sharded cluster: a first copy, and then one change stream.
//
// # Why the result is exact
//
// The stream gives what a majority has committed, so a failover takes nothing back. Its events are taken a cluster time
// at a time, which is a transaction. Whatever else is read, be it a part of a copy or the document of an update that has
// no post-image, is read from a snapshot at the cluster time that the stream has reached. So each batch leads from one
// state of the source to a later one, and a copy is complete as soon as its last document has been read.
//
// MongoDB's own updateLookup is not used. It gives the document as it is at the time of reading, which tears
// transactions apart, and gives nothing once the collection has been renamed.
//
// Updates that need a look-up are taken in groups of transactions. Only the last change to each document in a group is
// kept, and the group makes one commit. The row of a version is therefore the same however the groups fall.
//
// # When the snapshot is gone
//
// A server keeps snapshots for five minutes. A stream that is further behind reads the present instead, and notes that
// the collection is ahead until that time. Up to then every change to it is looked up, so that no row goes back; a copy
// of it does not end; and a rename has it copied, since a look-up may have missed it.
//
// # Sharded clusters
//
// mongos merges the shards' streams, hides the moves of chunks, and reads every shard at one cluster time. Three things
// differ. A cluster time is complete only once the stream has passed it. A document whose shard key changes is deleted on
// one shard and inserted on another, in either order, so such changes are always looked up. And a collection gets a new
// UUID when it is resharded or moved, and is then copied again.
//
// # Restarts
//
// The cursor holds the resume token, the last version and the last _id of each copy, and is recorded with the rows.
// Versions are counted from cluster times, so a replay writes the same ones. Copied rows have the version of their
// BeginCopy, below that of any change that may have been written before them.
package mongosource
