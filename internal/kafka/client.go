// Package kafka speaks to Kafka's brokers, for the source and the output.
//
// It uses kafka-go's transport, protocol, codecs and SASL, and goes below its Reader and Writer for what those lack.
//
//   - The Writer is no idempotent producer, so a write that has timed out may land after later ones. The library cannot
//     write a producer's ID, epoch and sequence either, so [Pack] and [Seal] lay a record batch out.
//   - The Reader gives nil for an empty value, as for a tombstone, and does not leave aborted transactions out. It also
//     cannot say that one partition was at its end after another was fetched, by which the source merges them.
//   - Its Metadata request ends at version 8, before topics had IDs, and it has no request for a leader's epochs.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
	"github.com/segmentio/kafka-go/protocol/metadata"
	"golang.org/x/oauth2"

	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

const (
	// RequestTimeout is how long an answer may take.
	RequestTimeout = 20 * time.Second
	// ReadCommitted is the isolation level of all reading.
	ReadCommitted = int8(kafkago.ReadCommitted)
)

// The headers of our messages.
const (
	versionHeader = "tailrace.version"
	exactHeader   = "tailrace.exact"
	tableHeader   = "tailrace.table"
	// These are Debezium's.
	oldKeyHeader = "__debezium.oldkey"
	newKeyHeader = "__debezium.newkey"
)

// Client asks a cluster. It connects when it is first used, and again after Close.
type Client struct {
	Endpoint  endpoint.Endpoint
	transport *kafkago.Transport
}

// Close lets go of the connections, and of what was known of the cluster.
func (c *Client) Close() {
	if c.transport != nil {
		c.transport.CloseIdleConnections()
		c.transport = nil
	}
}

func (c *Client) addr() net.Addr { return kafkago.TCP(strings.Split(c.Endpoint.Address, ",")...) }

func (c *Client) open() error {
	e := c.Endpoint
	t := &kafkago.Transport{ClientID: "tailrace", DialTimeout: 10 * time.Second}
	var err error
	if t.TLS, err = e.TLSConfig(); err != nil {
		return err
	} else if t.TLS != nil {
		t.TLS.ServerName = e.TLS.ServerName // or else each broker's own
	}
	if t.SASL, err = mechanism(e); err != nil {
		return err
	}
	c.transport = t
	return nil
}

// Ask sends a request to the broker that it is for. Calls may run side by side once one has succeeded.
func Ask[Response protocol.Message](ctx context.Context, c *Client, request protocol.Message) (none Response, _ error) {
	if c.transport == nil {
		if err := c.open(); err != nil {
			return none, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	response, err := c.transport.RoundTrip(ctx, c.addr(), request)
	if err != nil {
		return none, fmt.Errorf("%s: %w", c.Endpoint, err)
	}
	return response.(Response), nil
}

// Refused reports whether the cluster has turned the account down.
func Refused(err error) bool {
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return answer.Response.StatusCode == http.StatusBadRequest || answer.Response.StatusCode == http.StatusUnauthorized
	}
	return errors.Is(err, kafkago.SASLAuthenticationFailed) || errors.Is(err, kafkago.UnsupportedSASLMechanism) ||
		errors.Is(err, kafkago.IllegalSASLState)
}

// Cluster is what the brokers said of themselves, a few seconds ago at most while they can be reached.
type Cluster struct {
	ID string
	// Leaders has, for each topic but Kafka's own, the broker that leads each partition.
	Leaders map[string][]int32
}

// Cluster describes the cluster.
func (c *Client) Cluster(ctx context.Context) (*Cluster, error) {
	response, err := Ask[*metadata.Response](ctx, c, &metadata.Request{})
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{ID: response.ClusterID, Leaders: map[string][]int32{}}
	for _, t := range response.Topics {
		for _, p := range t.Partitions { // which the transport has sorted
			if !t.IsInternal {
				cluster.Leaders[t.Name] = append(cluster.Leaders[t.Name], p.LeaderID)
			}
		}
	}
	return cluster, nil
}

// Describe is [Client.Cluster] over connections of its own.
func Describe(ctx context.Context, at endpoint.Endpoint, patience time.Duration) (*Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client := &Client{Endpoint: at}
	defer client.Close()
	return client.Cluster(ctx)
}

// Subscriber is a source that reads some topics.
type Subscriber interface {
	Subscribes(topic string) bool
}

// Offsets returns kafkago.FirstOffset or kafkago.LastOffset of each of a topic's partitions. The last is that of the
// first open transaction, if there is one.
func (c *Client) Offsets(ctx context.Context, topic string, partitions int, which int64) ([]int64, error) {
	asked := listoffsets.RequestTopic{Topic: topic}
	for i := range int32(partitions) {
		asked.Partitions = append(asked.Partitions, listoffsets.RequestPartition{Partition: i, CurrentLeaderEpoch: -1, Timestamp: which})
	}
	request := &listoffsets.Request{ReplicaID: -1, IsolationLevel: ReadCommitted, Topics: []listoffsets.RequestTopic{asked}}
	response, err := Ask[*listoffsets.Response](ctx, c, request)
	if err != nil {
		return nil, err
	}
	offsets := make([]int64, partitions)
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 {
				return nil, fmt.Errorf("find the offsets of topic %s, partition %d: %w", topic, p.Partition, kafkago.Error(p.ErrorCode))
			}
			offsets[p.Partition] = p.Offset
		}
	}
	return offsets, nil
}

// TopicSetting returns a number among a topic's settings, if the cluster tells.
func (c *Client) TopicSetting(ctx context.Context, topic, name string) (int, bool) {
	return c.setting(ctx, kafkago.ResourceTypeTopic, topic, name)
}

// BrokerSetting is [Client.TopicSetting] for a broker.
func (c *Client) BrokerSetting(ctx context.Context, broker int32, name string) (int, bool) {
	return c.setting(ctx, kafkago.ResourceTypeBroker, fmt.Sprint(broker), name)
}

func (c *Client) setting(ctx context.Context, typ kafkago.ResourceType, of, name string) (int, bool) {
	response, err := Ask[*describeconfigs.Response](ctx, c, &describeconfigs.Request{Resources: []describeconfigs.RequestResource{
		{ResourceType: int8(typ), ResourceName: of, ConfigNames: []string{name}},
	}})
	if err != nil || len(response.Resources) != 1 || len(response.Resources[0].ConfigEntries) != 1 {
		return 0, false
	}
	n, err := strconv.Atoi(response.Resources[0].ConfigEntries[0].ConfigValue)
	return n, err == nil
}
