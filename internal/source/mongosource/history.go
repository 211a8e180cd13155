package mongosource

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// Identity tells the replica set or the cluster from others: by its id, or where the account may not see that, by its
// members or its address.
func (s *Server) Identity(ctx context.Context) (string, error) {
	if s.sharded {
		var version struct {
			ID bson.ObjectID `bson:"clusterId"`
		}
		err := s.client.Database("config").Collection("version").FindOne(ctx, bson.D{}).Decode(&version)
		if hasCode(err, codeUnauthorized, codeAtlasRefusal) {
			return s.Endpoint.Address, nil
		}
		return version.ID.Hex(), err
	}
	var set struct {
		Config struct {
			Settings struct {
				ID bson.ObjectID `bson:"replicaSetId"`
			}
		}
		Hosts []string
	}
	err := s.run(ctx, "admin", bson.D{{Key: "replSetGetConfig", Value: 1}}, &set)
	if !hasCode(err, codeUnauthorized, codeAtlasRefusal) {
		return set.Config.Settings.ID.Hex(), err
	}
	err = s.run(ctx, "admin", bson.D{{Key: "hello", Value: 1}}, &set)
	slices.Sort(set.Hosts)
	return s.Set + "/" + strings.Join(set.Hosts, ","), err
}

// codeAtlasRefusal is how Atlas's shared clusters turn a command down.
const codeAtlasRefusal = 8000

// CheckServer returns a [tablestate.ErrOtherServer] if a source must not go on from its record with this replica set.
func (s *Server) CheckServer(ctx context.Context, recorded *Recorded) error {
	collections, err := s.Collections(ctx)
	if err == nil {
		_, _, err = s.identify(ctx, recorded, collections)
	}
	return err
}

// identify returns the set's identity, and whether it is an unrelated one that the user has accepted. Any other such
// is an error. A set shares its history with a record if it is the same, or has one of the very same collections.
func (s *Server) identify(ctx context.Context, recorded *Recorded, collections []Collection) (identity string, isNew bool, err error) {
	identity, err = s.Identity(ctx)
	if err != nil || identity == recorded.Server {
		return identity, false, err
	}
	known := recorded.Server != ""
	for _, t := range recorded.Tables {
		if t.UUID != "" && slices.ContainsFunc(collections, func(c Collection) bool { return c.uuid == t.UUID }) {
			return identity, false, nil
		}
		known = known || t.UUID != "" && t.followed()
	}
	if known && identity != s.NewServer {
		err = tablestate.OtherServer(s.Name, s.Endpoint.Address, identity)
	}
	return identity, known, err
}

// meetServer makes sure of the replica set that has just been listed. With a new one it goes on from the present.
func (r *reader) meetServer(ctx context.Context) error {
	identity, isNew, err := r.server.identify(ctx, &Recorded{r.Cursor, r.sorted()}, r.listing.collections)
	if err != nil {
		return err
	}
	r.Server = identity
	if !isNew {
		return nil
	}
	slog.Warn("the source is a new replica set", "source", r.Name)
	r.Version += unrecorded // the new set's clock may be behind
	for _, t := range r.sorted() {
		t.Missing = !slices.ContainsFunc(r.listing.collections, func(c Collection) bool { return c.Name == t.Origin })
		if t.Missing && t.State != tablestate.Detached {
			slog.Warn("the new server lacks a collection, which is kept as it was", "table", t.Origin.String())
			r.announce(t, t.Detach(tablestate.MissingReason))
		}
	}
	r.skipTo(r.listing.at, "the source is a new replica set")
	return nil
}
