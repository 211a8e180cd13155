package servers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
	"github.com/tailrace-io/tailrace/internal/base/fetch"
)

const kafkaVersion = "4.4.0"

// kafkaConfig makes one process both broker and controller, with small buffers and few threads.
const kafkaConfig = `process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
listener.security.protocol.map=CONTROLLER:PLAINTEXT,OPEN:PLAINTEXT,SECURE:SASL_SSL
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.cleaner.dedupe.buffer.size=2097152
log.index.size.max.bytes=65536
num.network.threads=1
num.io.threads=2
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
`

// A KafkaOption configures [Kafka] and [StartKafka].
type KafkaOption func(*KafkaServer)

// KafkaSetting sets one of the broker's properties, such as num.partitions.
func KafkaSetting(name, value string) KafkaOption {
	return func(s *KafkaServer) { s.settings = append(s.settings, name+"="+value) }
}

// KafkaSecure adds a listener, at [KafkaServer.SecureAddr], that speaks TLS and lets in one user by SASL: PLAIN,
// SCRAM-SHA-256 or SCRAM-SHA-512. The name and the password must be letters, digits and dashes. By OAUTHBEARER it lets
// in any unsigned JWT that has not expired.
func KafkaSecure(certs Certificates, user, password string) KafkaOption {
	return func(s *KafkaServer) { s.certs, s.user, s.password = certs, user, password }
}

// A KafkaServer is a running Apache Kafka broker.
type KafkaServer struct {
	daemon         daemon.Daemon
	java, jars     string
	settings       []string
	certs          Certificates
	user, password string
	ports          []int // the open listener's, the controller's and the secure listener's
}

// Kafka starts a broker that lasts until the test ends. It fails the test if it cannot.
func Kafka(t testing.TB, opts ...KafkaOption) *KafkaServer {
	t.Helper()
	s, err := StartKafka(t.Context(), opts...)
	return untilTestEnds(t, s, err)
}

// StartKafka starts a broker and waits until it answers. The context bounds only the start; the caller must call Close.
func StartKafka(ctx context.Context, opts ...KafkaOption) (*KafkaServer, error) {
	s := &KafkaServer{}
	for _, opt := range opts {
		opt(s)
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start Kafka: %w", err), s.Close())
	}
	return s, nil
}

func (s *KafkaServer) start(ctx context.Context) (err error) {
	if s.java, s.jars, err = InstallJars(ctx, "kafka-"+kafkaVersion, "org.apache.kafka:kafka_2.13:"+kafkaVersion); err != nil {
		return err
	}
	if err := s.daemon.UseDir(""); err != nil {
		return err
	}
	if s.ports, err = daemon.UnusedPorts(3); err != nil {
		return err
	}
	if err := s.configure(); err != nil {
		return err
	}
	format := []string{"kafka.tools.StorageTool", "format", "-t", rand.Text()[:21] + "A", "-c", "server.properties"}
	if s.user != "" {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			format = append(format, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, s.user, s.password))
		}
	}
	if _, err := fetch.Run(javaCommand(ctx, s.java, s.jars, s.daemon.Dir(), format...)); err != nil {
		return err
	}
	return s.launch(ctx)
}

func (s *KafkaServer) configure() error {
	dir, controller, listeners := s.daemon.Dir(), daemon.Loopback(s.ports[1]), "OPEN://"+s.Addr()
	var lines []string
	if s.user != "" {
		key, keyErr := os.ReadFile(s.certs.ServerKey)
		cert, certErr := os.ReadFile(s.certs.ServerCert)
		if err := cmp.Or(keyErr, certErr, os.WriteFile(filepath.Join(dir, "keys.pem"), append(key, cert...), 0o600)); err != nil {
			return err
		}
		const scram = ".sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;"
		listeners += ",SECURE://" + s.SecureAddr()
		lines = append(lines, "ssl.keystore.type=PEM", "ssl.keystore.location=keys.pem",
			"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			"listener.name.secure.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "+
				`unsecuredLoginStringClaim_sub="broker";`,
			"listener.name.secure.scram-sha-256"+scram, "listener.name.secure.scram-sha-512"+scram,
			"listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "+
				fmt.Sprintf("user_%s=%q;", s.user, s.password))
	}
	lines = append(lines, "log.dirs=data", "controller.quorum.voters=1@"+controller,
		"listeners="+listeners+",CONTROLLER://"+controller, "advertised.listeners="+listeners)
	text := kafkaConfig + strings.Join(append(lines, s.settings...), "\n")
	return os.WriteFile(filepath.Join(dir, "server.properties"), []byte(text), 0o600)
}

// javaCommand runs a light JVM in dir.
func javaCommand(ctx context.Context, java, jars, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, java, "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Djava.io.tmpdir="+dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(jars, "*"))
	cmd.Args, cmd.Dir = append(cmd.Args, args...), dir
	return cmd
}

func (s *KafkaServer) launch(ctx context.Context) error {
	cmd := javaCommand(context.WithoutCancel(ctx), s.java, s.jars, s.daemon.Dir(), "kafka.Kafka", "server.properties")
	return s.daemon.Launch(ctx, cmd, func(ctx context.Context) error {
		conn, err := kafka.DialContext(ctx, "tcp", s.Addr())
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		deadline, _ := ctx.Deadline()
		if err := conn.SetDeadline(deadline); err != nil {
			return err
		}
		brokers, err := conn.Brokers()
		if err == nil && len(brokers) == 0 {
			err = errors.New("the broker has not registered yet")
		}
		return err
	})
}

// Addr returns the host and port of the listener that asks for neither TLS nor a password.
func (s *KafkaServer) Addr() string { return daemon.Loopback(s.ports[0]) }

// SecureAddr returns the host and port of the listener that [KafkaSecure] adds.
func (s *KafkaServer) SecureAddr() string { return daemon.Loopback(s.ports[2]) }

// URL returns the broker's address as a source's url.
func (s *KafkaServer) URL() string { return "kafka://" + s.Addr() }

// DataDir returns the folder of the broker's logs.
func (s *KafkaServer) DataDir() string { return filepath.Join(s.daemon.Dir(), "data") }

// Kill ends the broker with SIGKILL, and waits until it is gone.
func (s *KafkaServer) Kill() { s.daemon.Kill() }

// Restart kills the broker if it is running, and starts it on the same ports with the same data.
func (s *KafkaServer) Restart(ctx context.Context) error {
	s.Kill()
	if err := s.launch(ctx); err != nil {
		return fmt.Errorf("restart Kafka: %w", err)
	}
	return nil
}

// Close ends the broker and removes its folder.
func (s *KafkaServer) Close() error { return s.daemon.Close() }
