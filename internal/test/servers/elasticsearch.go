package servers

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
	"github.com/tailrace-io/tailrace/internal/base/fetch"
)

const elasticsearchVersion = "8.19.4"

const elasticsearchConfig = openSearchConfig + `transport.port: 0
xpack.security.enabled: true
xpack.security.autoconfiguration.enabled: false
telemetry.metrics.enabled: false
telemetry.tracing.enabled: false
`

// analysisModule gives the minimal build the names of the filters that its index of API keys is made with. They do nothing.
const analysisModule = `import java.util.*;
import org.apache.lucene.analysis.TokenStream;
import org.apache.lucene.analysis.standard.StandardTokenizer;
import org.elasticsearch.index.analysis.*;
import org.elasticsearch.indices.analysis.AnalysisModule.AnalysisProvider;
import org.elasticsearch.plugins.*;

public class Analysis extends Plugin implements AnalysisPlugin {
    public Map<String, AnalysisProvider<TokenFilterFactory>> getTokenFilters() {
        AnalysisProvider<TokenFilterFactory> none = (index, environment, name, settings) -> new TokenFilterFactory() {
            public String name() { return name; }
            public TokenStream create(TokenStream tokens) { return tokens; }
        };
        return Map.of("pattern_capture", none, "unique", none);
    }

    public Map<String, AnalysisProvider<TokenizerFactory>> getTokenizers() {
        return Map.of("uax_url_email", (index, environment, name, settings) -> TokenizerFactory.newFactory(name, StandardTokenizer::new));
    }
}
`

const analysisDescriptor = `description=analysis
version=1
name=analysis
classname=Analysis
java.version=17
elasticsearch.version=` + elasticsearchVersion

// An ElasticsearchServer is a running node of Elastic's minimal build, which has security and no scripting. The user
// admin, with the password admin, may do anything.
type ElasticsearchServer struct {
	daemon daemon.Daemon
	port   int
}

// Elasticsearch starts a node that lasts until the test ends. It fails the test if it cannot.
func Elasticsearch(t testing.TB) *ElasticsearchServer {
	t.Helper()
	s := &ElasticsearchServer{}
	err := s.start(t.Context())
	if err != nil {
		err = errors.Join(fmt.Errorf("start Elasticsearch: %w", err), s.Close())
	}
	return untilTestEnds(t, s, err)
}

func (s *ElasticsearchServer) start(ctx context.Context) error {
	const group = "org.elasticsearch.distribution.integ-test-zip"
	java, fetched, err := InstallJars(ctx, "elasticsearch-"+elasticsearchVersion, group+":elasticsearch:"+elasticsearchVersion+":zip")
	if err != nil {
		return err
	}
	if err := s.daemon.UseDir(""); err != nil {
		return err
	}
	if err := s.makeHome(filepath.Join(fetched, group+".elasticsearch-"+elasticsearchVersion+".zip")); err != nil {
		return err
	}
	if err := s.addAnalysis(ctx, filepath.Dir(java)); err != nil {
		return err
	}
	home, command := s.daemon.Dir(), []string{java}
	if os.Geteuid() == 0 {
		if command, err = asNobody(ctx, java, home); err != nil {
			return err
		}
	}
	last := len(command) - 1
	java, command[last] = command[last], filepath.Join(home, "bin", "elasticsearch")
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = home, append(os.Environ(), "ES_JAVA_HOME="+filepath.Dir(filepath.Dir(java)), "ES_TMPDIR="+filepath.Join(home, "logs"),
		"ES_JAVA_OPTS=-Xms400m -Xmx400m -XX:TieredStopAtLevel=1", "CLI_JAVA_OPTS=-XX:TieredStopAtLevel=1")
	return s.daemon.Launch(ctx, cmd, func(ctx context.Context) error { return healthy(ctx, s.URL()) })
}

func (s *ElasticsearchServer) makeHome(archive string) error {
	files, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer func() { _ = files.Close() }()
	inner, err := fs.Sub(files, "elasticsearch-"+elasticsearchVersion)
	if err != nil {
		return err
	}
	hash, err := bcrypt.GenerateFromPassword([]byte("admin"), bcrypt.MinCost)
	if err := errors.Join(err, os.CopyFS(s.daemon.Dir(), inner)); err != nil {
		return err
	}
	s.port, err = daemon.UnusedPort()
	for name, text := range map[string]string{
		"elasticsearch.yml": elasticsearchConfig + "http.port: " + strconv.Itoa(s.port), "users": "admin:" + string(hash), "users_roles": "superuser:admin",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(s.daemon.Dir(), "config", name), []byte(text+"\n"), 0o644))
	}
	return err
}

func (s *ElasticsearchServer) addAnalysis(ctx context.Context, tools string) error {
	home := s.daemon.Dir()
	module := filepath.Join(home, "modules", "analysis")
	err := errors.Join(os.Mkdir(module, 0o755), os.WriteFile(filepath.Join(home, "Analysis.java"), []byte(analysisModule), 0o644),
		os.WriteFile(filepath.Join(module, "plugin-descriptor.properties"), []byte(analysisDescriptor), 0o644))
	for _, command := range [][]string{
		{"javac", "-proc:none", "-cp", "lib/*", "-d", "classes", "Analysis.java"}, {"jar", "cf", filepath.Join(module, "analysis.jar"), "-C", "classes", "."},
	} {
		if err == nil {
			cmd := exec.CommandContext(ctx, filepath.Join(tools, command[0]), command[1:]...)
			cmd.Dir = home
			_, err = fetch.Run(cmd)
		}
	}
	return err
}

// Addr returns the host and port of the node's HTTP interface.
func (s *ElasticsearchServer) Addr() string { return daemon.Loopback(s.port) }

// URL returns the node's address, with the user admin.
func (s *ElasticsearchServer) URL() string { return "http://admin:admin@" + s.Addr() }

// Close ends the node and removes its folder.
func (s *ElasticsearchServer) Close() error { return s.daemon.Close() }
