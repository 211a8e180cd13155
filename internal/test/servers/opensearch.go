package servers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
	"github.com/tailrace-io/tailrace/internal/base/fetch"
)

const openSearchVersion = "2.19.1"

// nobody is the user and group that OpenSearch runs as when this process is root's, which it refuses.
const nobody = "65534"

// openSearchModules are the modules that are loaded. Each further one slows the start.
var openSearchModules = []string{"transport-netty4", "lang-painless", "parent-join", "mapper-extras"}

const openSearchConfig = `discovery.type: single-node
network.host: 127.0.0.1
cluster.routing.allocation.disk.threshold_enabled: false
`

const openSearchLogging = `appender.console.type=Console
appender.console.name=console
appender.console.layout.type=PatternLayout
appender.console.layout.pattern=%p %c{1} %m%n
rootLogger.level=warn
rootLogger.appenderRef.console.ref=console
`

// An OpenSearchOption configures [OpenSearch] and [StartOpenSearch].
type OpenSearchOption func(*OpenSearchServer)

// OpenSearchSetting sets one of the node's settings, such as http.max_content_length.
func OpenSearchSetting(name, value string) OpenSearchOption {
	return func(s *OpenSearchServer) { s.settings += name + ": " + value + "\n" }
}

// OpenSearchForLoad gives the server a larger heap and an optimizing compiler, as a benchmark needs. It starts later.
func OpenSearchForLoad() OpenSearchOption {
	return func(s *OpenSearchServer) { s.tuning = []string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"} }
}

// An OpenSearchServer is a running OpenSearch node, which asks for neither TLS nor a password.
type OpenSearchServer struct {
	daemon   daemon.Daemon
	settings string
	tuning   []string
	port     int
}

// OpenSearch starts a node that lasts until the test ends. It fails the test if it cannot.
func OpenSearch(t testing.TB, opts ...OpenSearchOption) *OpenSearchServer {
	t.Helper()
	s, err := StartOpenSearch(t.Context(), opts...)
	return untilTestEnds(t, s, err)
}

// StartOpenSearch starts a node and waits until it answers. The context bounds only the start; the caller must call Close.
func StartOpenSearch(ctx context.Context, opts ...OpenSearchOption) (*OpenSearchServer, error) {
	s := &OpenSearchServer{tuning: []string{"-Xms400m", "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}}
	for _, opt := range opts {
		opt(s)
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start OpenSearch: %w", err), s.Close())
	}
	return s, nil
}

func (s *OpenSearchServer) start(ctx context.Context) error {
	env, err := fetch.Conda(ctx, "opensearch-"+openSearchVersion, "--no-deps", "opensearch="+openSearchVersion)
	if err != nil {
		return err
	}
	java, err := installJava(ctx)
	if err != nil {
		return err
	}
	if err := s.daemon.UseDir(""); err != nil {
		return err
	}
	if err := s.makeHome(ctx, filepath.Join(env, "libexec", "opensearch")); err != nil {
		return err
	}
	home, command := s.daemon.Dir(), []string{java}
	if os.Geteuid() == 0 {
		if command, err = asNobody(ctx, java, home); err != nil {
			return err
		}
	}
	cmd := exec.Command(command[0], append(command[1:], s.tuning...)...)
	cmd.Args = append(cmd.Args, "-XX:-UsePerfData", "-Xshare:auto", "-Djava.io.tmpdir="+filepath.Join(home, "tmp"),
		"-Dfile.encoding=UTF-8", "-Djava.locale.providers=SPI,COMPAT", "-Dlog4j2.disable.jmx=true", "-Dio.netty.noUnsafe=true",
		"-Dopensearch.path.home="+home, "-Dopensearch.path.conf="+filepath.Join(home, "config"),
		"-Dopensearch.distribution.type=tar", "-cp", filepath.Join(home, "lib", "*"), "org.opensearch.bootstrap.OpenSearch")
	cmd.Dir = home
	return s.daemon.Launch(ctx, cmd, func(ctx context.Context) error { return healthy(ctx, s.URL()) })
}

// makeHome copies what is needed of the distribution, since the cache folder is closed to other users.
func (s *OpenSearchServer) makeHome(ctx context.Context, from string) (err error) {
	home, folders := s.daemon.Dir(), []string{"lib"}
	for _, module := range openSearchModules {
		folders = append(folders, filepath.Join("modules", module))
	}
	for _, folder := range folders {
		err = errors.Join(err, os.CopyFS(filepath.Join(home, folder), os.DirFS(filepath.Join(from, folder))))
	}
	for _, folder := range []string{"bin", "config", "plugins", "tmp"} {
		err = errors.Join(err, os.Mkdir(filepath.Join(home, folder), 0o755))
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	if s.port, err = daemon.UnusedPort(); err != nil {
		return err
	}
	config := openSearchConfig + "transport.port: 0\nhttp.port: " + strconv.Itoa(s.port) + "\n" + s.settings
	return errors.Join(os.WriteFile(filepath.Join(home, "config", "opensearch.yml"), []byte(config), 0o644),
		os.WriteFile(filepath.Join(home, "config", "log4j2.properties"), []byte(openSearchLogging), 0o644))
}

// asNobody hands home over to nobody, and returns the command that runs Java as that user.
func asNobody(ctx context.Context, java, home string) ([]string, error) {
	command := []string{"setpriv", "--reuid=" + nobody, "--regid=" + nobody, "--clear-groups"}
	if exec.CommandContext(ctx, command[0], append(command[1:], "test", "-x", java)...).Run() != nil { // as in root's cache folder
		if _, err := fetch.Run(exec.CommandContext(ctx, "cp", "-RL", filepath.Dir(filepath.Dir(java)), filepath.Join(home, "jdk"))); err != nil {
			return nil, err
		}
		java = filepath.Join(home, "jdk", "bin", "java")
	}
	_, err := fetch.Run(exec.CommandContext(ctx, "chown", "-R", nobody+":"+nobody, home))
	return append(command, java), err
}

func healthy(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/_cluster/health?wait_for_status=yellow", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// Addr returns the host and port of the node's HTTP interface.
func (s *OpenSearchServer) Addr() string { return daemon.Loopback(s.port) }

// URL returns the node's address as an output's url.
func (s *OpenSearchServer) URL() string { return "http://" + s.Addr() }

// Close ends the node and removes its folder.
func (s *OpenSearchServer) Close() error { return s.daemon.Close() }
