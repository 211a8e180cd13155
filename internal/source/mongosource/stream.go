package mongosource

import (
	"context"
	"encoding/hex"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/tailrace-io/tailrace"
)

const (
	// largeDocument is the size above which the server leaves a document out of its event, so that no event outgrows
	// the 16 MB of a reply. The document is then looked up.
	largeDocument = 8 << 20
	// eventBytes is about what an event takes beside its own bytes.
	eventBytes = 200
)

// The kinds of event that matter.
const (
	opInsert     = "insert"
	opUpdate     = "update"
	opReplace    = "replace"
	opDelete     = "delete"
	opCreate     = "create"
	opDrop       = "drop"
	opRename     = "rename"
	opInvalidate = "invalidate"
)

// event is what happened to a document or a collection.
type event struct {
	op       string
	name, to tailrace.Name
	uuid     string
	// id is unset for an event of a collection, and document is nil where the server sent none.
	id       bson.RawValue
	document bson.Raw
	// spread says that the collection is sharded by more than its _id.
	spread bool
}

func (e *event) ofDocument() bool { return e.id.Type != 0 }

// transaction is the events of one cluster time. With none, it says that the stream has come so far.
type transaction struct {
	at     Time
	wall   time.Time
	token  bson.Raw
	events []event
	size   int
	// outgrown has the collections of a transaction that is too large to hold, whose events are left out.
	outgrown map[tailrace.Name]bool
	dropped  int
}

// stream is a change stream. It speaks in commands, since the driver's own type neither tells when a reply was empty,
// which alone shows that a transaction is complete, nor lets each request choose how long to wait.
type stream struct {
	*Server
	session *driver.Session
	cursor  int64
	// token is where to open a cursor. Without one, that is at after. Events up to after are passed over.
	token bson.Raw
	after Time
	// limit, where it is set, is the most events of a reply.
	limit int

	// queue has the transactions that are complete, and open the one that may not be.
	queue []*transaction
	open  *transaction
	// drained says that the last reply was empty, and current that it was no older than a second.
	drained, current bool
}

func (s *Server) newStream(token bson.Raw, after Time) (*stream, error) {
	session, err := s.client.StartSession(options.Session().SetCausalConsistency(false))
	return &stream{Server: s, session: session, token: token, after: after}, err
}

// Watch returns an error if the source's change stream cannot be opened.
func (s *Server) Watch(ctx context.Context) error {
	head, err := s.Head(ctx)
	if err != nil {
		return err
	}
	changes, err := s.newStream(nil, head)
	if err != nil {
		return err
	}
	defer changes.close()
	return changes.start(ctx)
}

func (s *stream) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.cursor != 0 { // should this fail, the cursor times out
		command := bson.D{{Key: "killCursors", Value: "$cmd.aggregate"}, {Key: "cursors", Value: bson.A{s.cursor}}}
		_ = s.client.Database(s.database()).RunCommand(driver.NewSessionContext(ctx, s.session), command).Err()
	}
	s.session.EndSession(ctx)
}

// database returns the one that the stream is on. That of a whole replica set is on admin.
func (s *stream) database() string {
	if names := s.databases(); len(names) == 1 {
		return names[0]
	}
	return "admin"
}

func (s *stream) start(ctx context.Context) error {
	stage := bson.M{"fullDocument": "whenAvailable", "showExpandedEvents": true}
	if s.database() == "admin" {
		stage["allChangesForCluster"] = true
	}
	if s.token != nil {
		stage["startAfter"] = s.token
	} else {
		stage["startAtOperationTime"] = s.after.stamp()
	}
	wanted := bson.A{bson.M{"operationType": bson.M{"$in": bson.A{opCreate, opDrop, opRename, opInvalidate}}}}
	for _, name := range s.scope {
		match := bson.D{{Key: "operationType", Value: bson.M{"$in": bson.A{opInsert, opUpdate, opReplace, opDelete}}}}
		for _, part := range (bson.D{{Key: "ns.db", Value: name.Database}, {Key: "ns.coll", Value: name.Table}}) {
			if part.Value != "" {
				match = append(match, part)
			}
		}
		wanted = append(wanted, match)
	}
	pipeline := bson.A{bson.M{"$changeStream": stage}, bson.M{"$match": bson.M{"$or": wanted}}, bson.M{"$project": bson.M{
		"operationType": 1, "clusterTime": 1, "wallTime": 1, "ns": 1, "to": 1, "collectionUUID": 1, "documentKey": 1,
		"fullDocument": bson.M{"$cond": bson.A{bson.M{"$gt": bson.A{bson.M{"$bsonSize": "$fullDocument"}, largeDocument}}, nil, "$fullDocument"}},
	}}}
	reply, _, err := s.query(driver.NewSessionContext(ctx, s.session), s.database(), bson.D{
		{Key: "aggregate", Value: 1}, {Key: "pipeline", Value: pipeline}, {Key: "cursor", Value: bson.M{"batchSize": 0}},
		{Key: "readConcern", Value: bson.M{"level": "majority"}},
	}, readpref.Primary())
	s.cursor = reply.Cursor.ID
	if err != nil {
		return fmt.Errorf("open the change stream: %w", err)
	}
	return nil
}

// fetch takes one reply, for which the server waits up to wait. After an error the stream is of no more use.
func (s *stream) fetch(ctx context.Context, wait time.Duration) error {
	if s.cursor == 0 { // also after the end of a database that the stream is on
		if err := s.start(ctx); err != nil {
			return err
		}
	}
	more := bson.D{
		{Key: "getMore", Value: s.cursor}, {Key: "collection", Value: "$cmd.aggregate"}, {Key: "maxTimeMS", Value: max(wait.Milliseconds(), 1)},
	}
	if s.limit > 0 {
		more = append(more, bson.E{Key: "batchSize", Value: s.limit})
	}
	reply, events, err := s.query(driver.NewSessionContext(ctx, s.session), s.database(), more, readpref.Primary())
	if err != nil {
		return fmt.Errorf("read the change stream: %w", err)
	}
	for _, raw := range events {
		if err := s.add(raw); err != nil {
			return err
		}
	}
	s.cursor, s.drained = reply.Cursor.ID, len(events) == 0
	if reply.Cursor.Token != nil {
		s.token = reply.Cursor.Token
	}
	reached, err := tokenTime(s.token)
	if err != nil {
		return err
	}
	s.current = s.drained || reached.stamp().T >= reply.Time.T
	if s.open != nil && (s.drained && !s.sharded || reached > s.open.at) {
		s.complete()
	}
	if s.sharded && reached > 0 { // another shard may yet have events of that very time
		reached--
	}
	if s.open == nil && reached > s.after {
		s.open = &transaction{at: reached, wall: reached.Wall(), token: s.token}
		s.complete()
	}
	return nil
}

func (s *stream) complete() { s.queue, s.after, s.open = append(s.queue, s.open), s.open.at, nil }

func (s *stream) queued() (bytes int) {
	for _, t := range s.queue {
		bytes += t.size
	}
	return bytes
}

func nameIn(raw bson.Raw, field string) (name tailrace.Name) {
	name.Database, _ = raw.Lookup(field, "db").StringValueOK()
	name.Table, _ = raw.Lookup(field, "coll").StringValueOK()
	return name
}

func (s *stream) add(raw bson.Raw) error {
	s.token, _ = raw.Lookup("_id").DocumentOK()
	at, err := tokenTime(s.token)
	if err != nil || at <= s.after {
		return err
	}
	if s.open != nil && s.open.at != at {
		s.complete()
	}
	if s.open == nil {
		s.open = &transaction{at: at, wall: at.Wall()}
		if wall, ok := raw.Lookup("wallTime").TimeOK(); ok {
			s.open.wall = wall
		}
	}
	t, e := s.open, event{name: nameIn(raw, "ns"), id: raw.Lookup("documentKey", IDColumn)}
	t.token = s.token
	e.op, _ = raw.Lookup("operationType").StringValueOK()
	e.document, _ = raw.Lookup("fullDocument").DocumentOK()
	if _, uuid, ok := raw.Lookup("collectionUUID").BinaryOK(); ok {
		e.uuid = hex.EncodeToString(uuid)
	}
	if key, ok := raw.Lookup("documentKey").DocumentOK(); ok && s.sharded {
		_, err := key.IndexErr(1)
		e.spread = err == nil
	}
	if e.op == opRename {
		e.to = nameIn(raw, "to")
	}
	t.events, t.size = append(t.events, e), t.size+len(raw)+eventBytes
	if t.size > s.TransactionBytes || t.outgrown != nil {
		t.outgrow()
	}
	return nil
}

// outgrow lets go of the changes to documents, and keeps only the names of their collections.
func (t *transaction) outgrow() {
	if t.outgrown == nil {
		t.outgrown = map[tailrace.Name]bool{}
	}
	var kept []event
	for _, e := range t.events {
		if e.ofDocument() {
			t.outgrown[e.name], t.dropped = true, t.dropped+1
		} else {
			kept = append(kept, e)
		}
	}
	t.events, t.size = kept, 0
}
