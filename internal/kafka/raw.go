package kafka

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rawExchange carries a request that kafka-go cannot word, over one of its connections. It is its own answer.
type rawExchange struct {
	// broker is the one to ask, or -1 for any.
	broker   int32
	request  kmsg.Request
	response kmsg.Response
}

func (r *rawExchange) ApiKey() protocol.ApiKey { return protocol.ApiKey(r.request.Key()) } //nolint:revive // the library's name

// Broker implements [protocol.BrokerMessage].
func (r *rawExchange) Broker(protocol.Cluster) (protocol.Broker, error) {
	return protocol.Broker{ID: r.broker}, nil
}

// Required implements [protocol.RawExchanger].
func (*rawExchange) Required(map[protocol.ApiKey]int16) bool { return true }

// RawExchange implements [protocol.RawExchanger]. It leaves the response empty if the broker lacks the request's version.
func (r *rawExchange) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	var versions kmsg.ApiVersionsResponse
	if err := exchange(conn, &kmsg.ApiVersionsRequest{}, &versions); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
		return k.ApiKey == r.request.Key() && k.MinVersion <= r.request.GetVersion() && r.request.GetVersion() <= k.MaxVersion
	}) {
		return r, nil
	}
	r.response.SetVersion(r.request.GetVersion())
	return r, exchange(conn, r.request, r.response)
}

func exchange(conn io.ReadWriter, request kmsg.Request, response kmsg.Response) error {
	if _, err := conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("tailrace")).AppendRequest(nil, request, 0)); err != nil {
		return err
	}
	var size int32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	body, err := io.ReadAll(io.LimitReader(conn, int64(size)))
	if err != nil {
		return err
	}
	header := 4 // the correlation ID
	if response.IsFlexible() {
		header++ // and no tags
	}
	if len(body) < header {
		return errors.New("the broker's answer is cut short")
	}
	return response.ReadFrom(body[header:])
}

// TopicIDs returns the IDs of some topics, by their names. A broker before Kafka 2.8 gives none.
func (c *Client) TopicIDs(ctx context.Context, topics []string) (map[string]string, error) {
	request, response := kmsg.MetadataRequest{Version: 10}, kmsg.MetadataResponse{}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	if _, err := Ask[*rawExchange](ctx, c, &rawExchange{-1, &request, &response}); err != nil {
		return nil, err
	}
	ids := map[string]string{}
	for _, t := range response.Topics {
		if t.Topic != nil && t.TopicID != [16]byte{} {
			ids[*t.Topic] = base64.RawURLEncoding.EncodeToString(t.TopicID[:])
		}
	}
	return ids, nil
}

// Place is how far a partition has been read, and the epoch of the leader that wrote the last of it.
type Place struct {
	Topic            string
	Partition, Epoch int32
	Next             int64
}

// Diverged returns those of some places that their partitions' leader no longer has, because it has lost messages and
// may have others at their offsets. A broker before Kafka 2.1 does not tell.
func (c *Client) Diverged(ctx context.Context, leader int32, places []Place) (lost []Place, _ error) {
	request, response := kmsg.OffsetForLeaderEpochRequest{Version: 2}, kmsg.OffsetForLeaderEpochResponse{}
	for _, p := range places {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != p.Topic {
			request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: p.Topic})
		}
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: p.Partition, CurrentLeaderEpoch: -1, LeaderEpoch: p.Epoch})
	}
	if _, err := Ask[*rawExchange](ctx, c, &rawExchange{leader, &request, &response}); err != nil {
		return nil, err
	}
	for _, t := range response.Topics {
		for _, answer := range t.Partitions {
			at := slices.IndexFunc(places, func(p Place) bool { return p.Topic == t.Topic && p.Partition == answer.Partition })
			switch code := kafkago.Error(answer.ErrorCode); {
			case at < 0, code == kafkago.ClusterAuthorizationFailed: // which is wanted before Kafka 2.3
			case code != 0:
				return nil, fmt.Errorf("find the end of an epoch of topic %s, partition %d: %w", t.Topic, answer.Partition, code)
			case answer.LeaderEpoch < 0 && places[at].Epoch == 0: // a server that only speaks Kafka's protocol may keep none
			case answer.LeaderEpoch != places[at].Epoch, answer.EndOffset < places[at].Next:
				lost = append(lost, places[at])
			}
		}
	}
	return lost, nil
}
