package mongosource

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/auth"

	"github.com/tailrace-io/tailrace"
)

// The wire versions of MongoDB 6.0, and of 7.0, from which a snapshot also holds the names of its time.
const (
	wire60 = 17
	wire70 = 21
)

// MongoDB's error codes.
const (
	codeUnauthorized        = 13
	codeSnapshotTooOld      = 239
	codeSnapshotUnavailable = 246
	codeStaleChunkHistory   = 250
	codeInvalidResumeToken  = 260
	codeMigrationConflict   = 272
	codeStreamFatal         = 280
	codeHistoryLost         = 286
)

func hasCode(err error, codes ...int) bool {
	refusal, ok := errors.AsType[driver.ServerError](err)
	return ok && slices.ContainsFunc(codes, refusal.HasErrorCode)
}

// Denied reports whether the account lacks a privilege.
func Denied(err error) bool { return hasCode(err, codeUnauthorized) }

// Refused reports whether the server has turned the account down.
func Refused(err error) bool {
	_, unknown := errors.AsType[*auth.Error](err)
	return unknown && !driver.IsNetworkError(err) || Denied(err)
}

// ErrUnfit marks a server that Tailrace cannot read.
var ErrUnfit = errors.New("cannot be read")

// Server is a connection to a replica set, which follows its primary, or to the routers of a sharded cluster.
type Server struct {
	*Source
	client *driver.Client
	// Set is the name of the replica set, or "" for a sharded cluster.
	Set     string
	sharded bool
	wire    int
	// copyFrom is the URL's read preference, which holds for copies alone.
	copyFrom *readpref.ReadPref
}

// Connect returns once a primary has answered.
func (s *Source) Connect(ctx context.Context) (*Server, error) {
	opts, err := s.clientOptions()
	if err != nil {
		return nil, err
	}
	server := &Server{Source: s, copyFrom: cmp.Or(opts.ReadPreference, readpref.Primary())}
	if server.client, err = driver.Connect(opts.SetReadPreference(readpref.Primary())); err != nil {
		return nil, fmt.Errorf("connect to %s: %w", s.Endpoint, err)
	}
	var hello struct {
		Set  string `bson:"setName"`
		Kind string `bson:"msg"`
		Wire int    `bson:"maxWireVersion"`
	}
	err = server.run(ctx, "admin", bson.D{{Key: "hello", Value: 1}}, &hello)
	switch {
	case err != nil:
		err = fmt.Errorf("connect to %s: %w", s.Endpoint, err)
	case hello.Set == "" && hello.Kind != "isdbgrid":
		err = fmt.Errorf("%s %w: only a replica set has change streams; start mongod with --replSet rs0, and run rs.initiate()", s.Endpoint, ErrUnfit)
	case hello.Wire < wire60:
		err = fmt.Errorf("%s %w: upgrade it to MongoDB 6.0 or later", s.Endpoint, ErrUnfit)
	default:
		server.Set, server.sharded, server.wire = hello.Set, hello.Set == "", hello.Wire
		err = server.refuseShard(ctx)
	}
	if err != nil {
		server.Close()
		return nil, err
	}
	return server, nil
}

// refuseShard asks for a collection's statistics, which name a shard. That takes only the role read, and any name will do.
func (s *Server) refuseShard(ctx context.Context) error {
	if s.sharded {
		return nil
	}
	command := bson.D{{Key: "aggregate", Value: "tailrace"}, {Key: "pipeline", Value: bson.A{bson.M{"$collStats": bson.M{}}}}, {Key: "cursor", Value: bson.M{}}}
	_, found, err := s.query(ctx, append(s.databases(), "tailrace")[0], command, readpref.Primary())
	if len(found) > 0 && found[0].Lookup("shard").Type != 0 {
		return fmt.Errorf("%s %w: it is one shard of a cluster, and documents move between those unseen; give the address of mongos", s.Endpoint, ErrUnfit)
	} else if _, answered := errors.AsType[driver.ServerError](err); answered && !driver.IsNetworkError(err) {
		return nil // what the account lacks shows when it is needed
	}
	return err
}

func (s *Source) clientOptions() (*options.ClientOptions, error) {
	at := s.Endpoint
	address, err := at.URL()
	if err != nil {
		return nil, err
	}
	password, err := at.Password()
	if err != nil {
		return nil, err
	}
	secure, err := at.TLSConfig()
	if err != nil {
		return nil, err
	}
	if account := escape(at.User); account != "" {
		if password != "" {
			account += ":" + escape(password)
		}
		address = strings.Replace(address, "://", "://"+account+"@", 1)
	}
	opts := options.Client().SetAppName("tailrace").SetServerSelectionTimeout(5 * time.Second).ApplyURI(address)
	if secure != nil {
		secure.ServerName = at.TLS.ServerName // or else each member's own
		opts.SetTLSConfig(secure)
	}
	opts.Timeout = nil // it would end a cursor that waits for changes
	return opts, nil
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// Close ends the connection.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.client.Disconnect(ctx) // the server drops what is left by itself
}

func (s *Server) run(ctx context.Context, database string, command bson.D, reply any) error {
	return s.client.Database(database).RunCommand(ctx, command).Decode(reply)
}

// Version returns the server's.
func (s *Server) Version(ctx context.Context) (string, error) {
	var info struct{ Version string }
	err := s.run(ctx, "admin", bson.D{{Key: "buildInfo", Value: 1}}, &info)
	return info.Version, err
}

// Sharded reports whether the server is a sharded cluster.
func (s *Server) Sharded() bool { return s.sharded }

// CopiesFrom names the members that copies are read from.
func (s *Server) CopiesFrom() string { return s.copyFrom.Mode().String() }

// Head returns the cluster time of the last write.
func (s *Server) Head(ctx context.Context) (Time, error) {
	if s.sharded { // a router knows only the times that it has heard, and this command has it ask every shard
		var reply struct {
			Heard struct {
				Time bson.Timestamp `bson:"clusterTime"`
			} `bson:"$clusterTime"`
		}
		err := s.run(ctx, "admin", bson.D{{Key: "listDatabases", Value: 1}, {Key: "nameOnly", Value: true}}, &reply)
		return timeOf(reply.Heard.Time), err
	}
	var hello struct {
		LastWrite struct {
			OpTime struct{ TS bson.Timestamp } `bson:"opTime"`
		} `bson:"lastWrite"`
	}
	err := s.run(ctx, "admin", bson.D{{Key: "hello", Value: 1}}, &hello)
	return timeOf(hello.LastWrite.OpTime.TS), err
}

// Oldest returns the cluster time of the first entry that the oplog still has.
func (s *Server) Oldest(ctx context.Context) (Time, error) {
	if s.sharded {
		return 0, errors.New("a sharded cluster does not say how far its oplogs reach; start at a time, or at initial")
	}
	var entry struct{ TS bson.Timestamp }
	first := options.FindOne().SetSort(bson.M{"$natural": 1}).SetProjection(bson.M{"ts": 1})
	if err := s.client.Database("local").Collection("oplog.rs").FindOne(ctx, bson.D{}, first).Decode(&entry); err != nil {
		return 0, fmt.Errorf("find the start of the oplog, which needs the role read on the database local: %w", err)
	}
	return timeOf(entry.TS), nil
}

// Collection is what a server says of one that is selected.
type Collection struct {
	Name tailrace.Name
	// Kind is collection, view or timeseries. Only the first has a change stream.
	Kind string
	uuid string
}

// Followed reports whether the collection has a change stream.
func (c Collection) Followed() bool { return c.Kind == "collection" }

// Collections lists those that are selected, in the order of their names.
func (s *Server) Collections(ctx context.Context) ([]Collection, error) {
	all, err := s.AllCollections(ctx)
	return slices.DeleteFunc(all, func(c Collection) bool {
		_, selected := s.Route(c.Name)
		return !selected
	}), err
}

// AllCollections is [Server.Collections] with the others of their databases.
func (s *Server) AllCollections(ctx context.Context) (found []Collection, err error) {
	databases := s.databases()
	if databases == nil {
		if databases, err = s.client.ListDatabaseNames(ctx, bson.D{}, options.ListDatabases().SetAuthorizedDatabases(false)); err != nil {
			return nil, fmt.Errorf("list the databases: %w", err)
		}
	}
	for _, database := range databases {
		if internalName.MatchString(database + ".") {
			continue
		}
		all, err := s.client.Database(database).ListCollectionSpecifications(ctx, bson.D{})
		if err != nil {
			return nil, fmt.Errorf("list the collections of %s: %w", database, err)
		}
		for _, spec := range all {
			c := Collection{Name: tailrace.Name{Database: database, Table: spec.Name}, Kind: cmp.Or(spec.Type, "collection")}
			if spec.UUID != nil {
				c.uuid = hex.EncodeToString(spec.UUID.Data)
			}
			found = append(found, c)
		}
	}
	slices.SortFunc(found, func(a, b Collection) int { return a.Name.Compare(b.Name) })
	return found, nil
}

// cursorReply is the answer to find, aggregate and getMore.
type cursorReply struct {
	Cursor struct {
		ID    int64    `bson:"id"`
		Token bson.Raw `bson:"postBatchResumeToken"`
	}
	Time bson.Timestamp `bson:"operationTime"`
}

// query runs a command that gives a cursor, and returns the documents of its reply without copying them.
func (s *Server) query(ctx context.Context, database string, command bson.D, from *readpref.ReadPref) (reply cursorReply, documents []bson.Raw, _ error) {
	raw, err := s.client.Database(database).RunCommand(ctx, command, options.RunCmd().SetReadPreference(from)).Raw()
	if err == nil {
		err = bson.Unmarshal(raw, &reply)
	}
	if err != nil {
		return reply, nil, err
	}
	for _, name := range []string{"firstBatch", "nextBatch"} {
		if batch, ok := raw.Lookup("cursor", name).ArrayOK(); ok {
			values, err := batch.Values()
			if err != nil {
				return reply, nil, err
			}
			for _, value := range values {
				documents = append(documents, value.Value)
			}
		}
	}
	return reply, documents, nil
}

// find returns the first documents that match a filter, in the order of _id: as many as a limit and one reply allow.
// They are as of a cluster time if the server still can, and otherwise as of a later one. It returns that time, or one
// after it. A secondary waits until it has that time, so its answer is the primary's.
func (s *Server) find(ctx context.Context, from *readpref.ReadPref, name tailrace.Name, filter bson.M, limit int, at Time) ([]bson.Raw, Time, error) {
	command := func(concern bson.M) bson.D {
		return bson.D{
			{Key: "find", Value: name.Table}, {Key: "filter", Value: filter}, {Key: "sort", Value: bson.M{"_id": 1}},
			{Key: "limit", Value: limit}, {Key: "batchSize", Value: limit}, {Key: "singleBatch", Value: true},
			{Key: "readConcern", Value: concern},
		}
	}
	reply, documents, err := s.query(ctx, name.Database, command(bson.M{"level": "snapshot", "atClusterTime": at.stamp()}), from)
	if hasCode(err, codeSnapshotTooOld, codeSnapshotUnavailable, codeStaleChunkHistory, codeMigrationConflict) {
		reply, documents, err = s.query(ctx, name.Database, command(bson.M{"level": "majority", "afterClusterTime": at.stamp()}), from)
		at = max(at, timeOf(reply.Time))
	}
	if err != nil {
		return nil, 0, fmt.Errorf("read %s: %w", name, err)
	}
	return documents, at, nil
}

// scan is find for the documents that follow an _id, which is given as a document with only that field, or is nil.
func (s *Server) scan(ctx context.Context, name tailrace.Name, after bson.Raw, limit int, at Time) ([]bson.Raw, Time, error) {
	filter := bson.M{}
	if after != nil { // a plain $gt would match only values of the same type
		filter["$expr"] = bson.M{"$gt": bson.A{"$_id", bson.M{"$literal": after.Lookup(IDColumn)}}}
	}
	if !s.sharded {
		return s.find(ctx, s.copyFrom, name, filter, limit, at)
	}
	// Two shards may have the same _id, which must not go unseen where a page ends between them.
	documents, at, err := s.find(ctx, s.copyFrom, name, filter, limit+1, at)
	if n := len(documents); n > 1 && !documents[n-1].Lookup(IDColumn).Equal(documents[n-2].Lookup(IDColumn)) {
		documents = documents[:n-1]
	}
	return documents, at, err
}
