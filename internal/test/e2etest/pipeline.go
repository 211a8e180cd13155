package e2etest

import (
	"context"
	"database/sql/driver"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tailrace-io/tailrace/internal/test/servers"
)

// A Pipeline is one test's configuration, database and runs. Its methods fail the test when they cannot do their job.
type Pipeline struct {
	Oracle
	// Name is the pipeline's, and DB that of a database made for it. No other test's database starts with DB, so a test
	// may make more, such as {db}_other.
	Name, DB string
	// Dir holds tailrace.yaml, and is where commands run.
	Dir string
	// Env is added to the environment of commands. It starts as TZ=America/New_York and TAILRACE_HTTP=off, so that
	// tests do not compete for the default ports.
	Env []string
	// Cluster is nil for a warehouse of one server.
	Cluster *servers.Cluster

	t       testing.TB
	runs    *runs
	raceEnv string
}

// An Option configures [New].
type Option func(*Pipeline)

// WithMySQL chooses the source. The default is the shared MySQL 8.4.
func WithMySQL(s *servers.MySQLServer) Option { return func(p *Pipeline) { p.MySQL = s } }

// WithClickHouse chooses the warehouse. The default is the shared one.
func WithClickHouse(s *servers.ClickHouseServer) Option {
	return func(p *Pipeline) { p.ClickHouse = s }
}

// WithCluster makes a cluster the warehouse. Queries go to its first server.
func WithCluster(c *servers.Cluster) Option {
	return func(p *Pipeline) { p.Cluster, p.ClickHouse = c, c.Servers[0] }
}

var pipelines atomic.Int32

// New makes an empty database in MySQL, and a configuration that replicates it. When the test ends it kills what still
// runs, and prints the logs if the test has failed.
func New(t testing.TB, opts ...Option) *Pipeline {
	t.Helper()
	n := pipelines.Add(1)
	p := &Pipeline{
		Name: fmt.Sprintf("pipe%04d", n), DB: fmt.Sprintf("db%04d", n), Dir: t.TempDir(),
		Env: []string{"TZ=America/New_York", "TAILRACE_HTTP=off"}, t: t, runs: &runs{}, raceEnv: failOnRaces(t),
	}
	for _, opt := range opts {
		opt(p)
	}
	if p.MySQL == nil {
		p.MySQL = MySQL(t, servers.MySQL84)
	}
	if p.ClickHouse == nil {
		p.ClickHouse = ClickHouse(t)
	}
	t.Cleanup(func() { p.runs.end(t) })
	p.ExecIn("", "CREATE DATABASE {db}")
	p.Configure()
	return p
}

// In returns the same pipeline for use in a subtest.
func (p *Pipeline) In(t testing.TB) *Pipeline {
	same := *p
	same.t = t
	return &same
}

// On returns the same pipeline with another server behind its SQL and its oracle.
func (p *Pipeline) On(s *servers.MySQLServer) *Pipeline {
	same := *p
	same.MySQL = s
	return &same
}

// Through returns the same pipeline with another server of its cluster behind its queries and its oracle.
func (p *Pipeline) Through(s *servers.ClickHouseServer) *Pipeline {
	same := *p
	same.ClickHouse = s
	return &same
}

// Expand replaces {db} with the test's database.
func (p *Pipeline) Expand(text string) string { return strings.ReplaceAll(text, "{db}", p.DB) }

func (p *Pipeline) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// Configure writes tailrace.yaml anew: the source main with the tables {db}.*, the warehouse without fsync and no HTTP
// port, overlaid with the given YAML documents. Mappings are merged key by key, and null removes a key.
func (p *Pipeline) Configure(overlays ...string) {
	p.t.Helper()
	base := fmt.Sprintf("{name: %s, http: 'off', sources: {main: {url: %q, tables: ['{db}.*']}}, warehouse: {url: %q, fsync: false}}",
		p.Name, p.MySQL.URL(), p.ClickHouse.URL())
	if p.Cluster != nil {
		overlays = append([]string{"warehouse: {cluster: " + servers.ClusterName + "}"}, overlays...)
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, text := range append([]string{base}, overlays...) {
		var document yaml.Node
		p.check(yaml.Unmarshal([]byte(p.Expand(text)), &document))
		for _, node := range document.Content {
			overlay(root, node)
		}
	}
	var settings struct {
		TimeZone string `yaml:"time_zone"`
	}
	p.check(root.Decode(&settings))
	p.TimeZone = settings.TimeZone
	text, err := yaml.Marshal(root)
	p.check(err)
	p.WriteFile("tailrace.yaml", string(text))
}

func overlay(base, over *yaml.Node) {
	for i := 0; i < len(over.Content); i += 2 {
		key, value := over.Content[i], over.Content[i+1]
		at := 0
		for at < len(base.Content) && base.Content[at].Value != key.Value {
			at += 2
		}
		switch {
		case at == len(base.Content):
			base.Content = append(base.Content, key, value)
		case value.Tag == "!!null":
			base.Content = append(base.Content[:at], base.Content[at+2:]...)
		case value.Kind == yaml.MappingNode && base.Content[at+1].Kind == yaml.MappingNode:
			overlay(base.Content[at+1], value)
		default:
			base.Content[at+1] = value
		}
	}
}

// WriteFile writes a file in Dir, and returns its path.
func (p *Pipeline) WriteFile(name, content string) string {
	p.t.Helper()
	path := filepath.Join(p.Dir, name)
	p.check(os.WriteFile(path, []byte(p.Expand(content)), 0o600))
	return path
}

// Exec runs a script in the test's MySQL database, on a connection of its own and with its comments intact.
func (p *Pipeline) Exec(script string) {
	p.t.Helper()
	p.ExecIn(p.DB, script)
}

// ExecIn is [Pipeline.Exec] in another database, or in none.
func (p *Pipeline) ExecIn(database, script string) {
	p.t.Helper()
	if err := Script(p.t.Context(), p.MySQL, p.Expand(database), p.Expand(script)); err != nil {
		p.t.Fatalf("%v\nin: %.2000s", err, script)
	}
}

// Script runs statements on one connection, which it then closes. The server itself splits them, so comments and
// changes of sql_mode hold. The database may be empty.
func Script(ctx context.Context, s *servers.MySQLServer, database, script string) error {
	conn, err := s.DB().Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }() // keeps the session out of the pool
	if database != "" {
		if _, err := conn.ExecContext(ctx, "USE "+quoteMySQL(database)); err != nil {
			return err
		}
	}
	_, err = conn.ExecContext(ctx, script)
	return err
}

// Query runs a statement in ClickHouse, and returns its output as tab-separated text.
func (p *Pipeline) Query(sql string) string {
	p.t.Helper()
	output, err := p.ClickHouse.Query(p.t.Context(), p.Expand(sql))
	p.check(err)
	return output
}

// Equal requires [Oracle.Compare] to find nothing in the named databases, or in the test's own.
func (p *Pipeline) Equal(databases ...string) {
	p.t.Helper()
	if len(databases) == 0 {
		databases = []string{p.DB}
	}
	for _, database := range databases {
		p.check(p.Compare(p.t.Context(), p.Expand(database)))
	}
}

// EqualTable requires [Oracle.CompareTable] to find nothing in the named tables of the test's database.
func (p *Pipeline) EqualTable(names ...string) {
	p.t.Helper()
	for _, name := range names {
		p.check(p.CompareTable(p.t.Context(), p.DB, name, p.DB, name))
	}
}

// EqualQuery requires [Oracle.CompareQuery] to find nothing. Tables must be named with their database.
func (p *Pipeline) EqualQuery(mysql, clickHouse string) {
	p.t.Helper()
	p.check(p.CompareQuery(p.t.Context(), p.Expand(mysql), p.Expand(clickHouse)))
}
