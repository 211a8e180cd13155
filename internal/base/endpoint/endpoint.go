// Package endpoint turns a server's URL into a description that can be logged and sent to workers.
//
// An [Endpoint] says where its password is to be found, and never holds it. No error quotes a part of a URL that
// could be one, since in a malformed URL the password may be anywhere.
package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-io/tailrace"
)

// The schemes. A mariadb:// URL has the scheme MySQL.
const (
	MySQL      = "mysql"
	ClickHouse = "clickhouse"
	File       = "file"
	Kafka      = "kafka"
	HTTP       = "http"
	HTTPS      = "https"
	MongoDB    = "mongodb"
	MongoDBSRV = "mongodb+srv"
	// Warehouse stands for the pipeline's own, and has nothing after it.
	Warehouse = "warehouse"
)

// variants names, for a scheme, the one that it is accepted along with.
var variants = map[string]string{HTTPS: HTTP, MongoDBSRV: MongoDB}

var examples = map[string]string{
	MySQL:      "mysql://user:password@host:3306/database",
	ClickHouse: "clickhouse://user:password@host:9000",
	File:       "file:///path/to/binlogs",
	Kafka:      "kafka://host:9092,host:9092",
	HTTP:       "http://host:port/path",
	HTTPS:      "https://host:port/path",
	MongoDB:    "mongodb://user:password@host:27017,host:27017",
	MongoDBSRV: "mongodb+srv://user:password@domain",
	Warehouse:  "warehouse://",
}

var (
	word     = regexp.MustCompile(`^[A-Za-z][\w+.-]{0,30}$`)
	hostName = regexp.MustCompile(`^[\pL\pN_.-]+$`)
)

// Endpoint is a parsed [tailrace.Server]. It is comparable, and travels with a job as JSON.
type Endpoint struct {
	Scheme string `json:"scheme"`
	// Address is host:port, or for ClickHouse, Kafka and MongoDB several with commas between. For mongodb+srv it is a domain.
	Address  string `json:"address,omitempty"`
	User     string `json:"user,omitempty"`
	Database string `json:"database,omitempty"`
	// Path is the absolute path of a file:// URL.
	Path string `json:"path,omitempty"`
	// Resource is the path and query of an HTTP URL, or the options of a MongoDB one. Since these may hold a token,
	// a ${VAR} in them stays a reference: use [Endpoint.URL].
	Resource string       `json:"resource,omitempty"`
	TLS      tailrace.TLS `json:"tls,omitzero"`
	Secret   Secret       `json:"secret,omitzero"`
	// SASL is Kafka's mechanism, in lower case. TokenURL and Scope are for OAuthBearer, and Region for MSKIAM.
	SASL     string `json:"sasl,omitempty"`
	TokenURL string `json:"token_url,omitempty"`
	Scope    string `json:"scope,omitempty"`
	Region   string `json:"region,omitempty"`
}

// Parse expands and checks a server's URL, which must have one of the given schemes, by default MySQL, ClickHouse or
// File. HTTP also admits HTTPS, and MongoDB also MongoDBSRV. It reads no file.
//
// The password reaches up to the last @, so it may be written raw. It is percent-decoded only if it is valid as
// encoded text, and never when it is the value of a variable. In HTTP and MongoDB URLs a / or ? in it must be encoded.
func Parse(s tailrace.Server, schemes ...string) (Endpoint, error) {
	if len(schemes) == 0 {
		schemes = []string{MySQL, ClickHouse, File}
	}
	pieces, err := expand(strings.TrimSpace(s.URL))
	if err != nil {
		return Endpoint{}, err
	}
	scheme, rest, err := cutScheme(pieces, schemes)
	if err != nil {
		return Endpoint{}, err
	}
	e := Endpoint{Scheme: scheme, TLS: s.TLS}
	switch {
	case scheme == File:
		err = e.parsePath(rest)
	case scheme != Warehouse:
		err = e.parseServer(rest, s.PasswordFile)
	case join(rest) != "":
		err = errors.New("the URL has something after warehouse://, which stands for the pipeline's own warehouse: remove that")
	}
	if err != nil {
		return Endpoint{}, err
	}
	return e, nil
}

func cutScheme(whole span, schemes []string) (string, span, error) {
	var forms []string
	for _, s := range schemes {
		if examples[s] != "" {
			forms = append(forms, examples[s])
		}
	}
	remedy := "write " + strings.Join(forms, " or ")
	text := strings.ToLower(strings.TrimSpace(join(whole)))
	scheme, _, found := strings.Cut(text, "://")
	if scheme == "mariadb" {
		scheme = MySQL
	}
	wanted := slices.Contains(schemes, scheme) || slices.Contains(schemes, variants[scheme])
	switch {
	case text == "":
		return "", nil, fmt.Errorf("the URL is empty: %s", remedy)
	case strings.HasPrefix(text, "jdbc:"):
		return "", nil, fmt.Errorf(`the URL is for JDBC: leave out "jdbc:" and the parameters, and %s`, remedy)
	case !found || !word.MatchString(scheme):
		return "", nil, fmt.Errorf("the URL has no scheme: %s", remedy)
	case !wanted && (scheme == HTTP || scheme == HTTPS) && slices.Contains(schemes, ClickHouse):
		return "", nil, fmt.Errorf("ClickHouse is reached by its native protocol, not by HTTP: %s (port 9440 and ?tls=verify for TLS)", remedy)
	case !wanted || examples[scheme] == "":
		return "", nil, fmt.Errorf("%s:// cannot be used here: %s", scheme, remedy)
	}
	_, rest := whole.split(strings.Index(join(whole), "://"), len("://"))
	return scheme, rest, nil
}

func (e *Endpoint) parsePath(rest span) (err error) {
	parts := strings.Split(strings.TrimSpace(join(rest)), "/")
	for i := range parts {
		parts[i] = unescape(parts[i])
	}
	path := strings.Join(parts, "/")
	if path == "" {
		return fmt.Errorf("the URL has no path: write %s", examples[File])
	}
	e.Path, err = filepath.Abs(path)
	return err
}

func (e *Endpoint) parseServer(rest span, passwordFile string) error {
	if account, place, found := rest.cut("@", strings.LastIndex); found {
		user, password, _ := account.cut(":", strings.Index)
		if strings.ContainsAny(join(user), "/?") {
			return fmt.Errorf("the URL has an @ after its host, or a / or ? in its user: write them as %%40, %%2F and %%3F")
		}
		if (e.IsHTTP() || e.IsMongoDB()) && password.mayHoldPath() {
			return errors.New("the URL has an @ after its host, or a / or ? in its password: write them as %40, %2F and %3F")
		}
		e.User, e.Secret, rest = user.decode(), newSecret(password), place
	}
	if passwordFile != "" {
		if e.Secret != (Secret{}) {
			return errors.New("there is a password in the URL and a password_file: remove one")
		}
		e.Secret.File = passwordFile
	}
	if e.IsHTTP() {
		return e.parseHTTP(rest)
	}
	if e.IsMongoDB() {
		return e.parseMongoDB(rest)
	}
	place, query, _ := strings.Cut(strings.TrimSpace(join(rest)), "?")
	address, database, _ := strings.Cut(place, "/")
	if e.Scheme == Kafka {
		return e.parseKafka(address, database, query)
	}
	database = strings.TrimSuffix(database, "/")
	e.Database = unescape(database)
	var err error
	if e.Scheme == ClickHouse {
		err = e.parseClickHouse(address, query)
	} else {
		err = e.parseMySQL(address, query)
	}
	if err == nil && strings.ContainsAny(database, "/#") {
		return errors.New("the URL has a / or # after its database: remove it, or write it as %2F or %23")
	}
	return err
}

func (e *Endpoint) parseMySQL(address, query string) error {
	host, port, err := splitAddress(address)
	if err != nil {
		return fmt.Errorf("%w: write %s", err, examples[MySQL])
	}
	e.Address = net.JoinHostPort(host, cmp.Or(port, "3306"))
	return errors.Join(e.parseQuery(query), e.checkTLS())
}

func splitAddress(address string) (host, port string, err error) {
	if inner, bracketed := strings.CutPrefix(address, "["); bracketed {
		host, port, _ = strings.Cut(strings.Replace(inner, "%25", "%", 1), "]")
		if _, err := netip.ParseAddr(host); err != nil || !strings.Contains(inner, "]") {
			return "", "", errors.New("the URL has no IPv6 address between [ and ]")
		}
		port = strings.TrimPrefix(port, ":")
	} else {
		host, port, _ = strings.Cut(address, ":")
		if strings.Contains(port, ":") {
			return "", "", errors.New("the URL's host has several colons (an IPv6 address goes in brackets, as in [::1])")
		}
		if !hostName.MatchString(host) {
			return "", "", errors.New("the URL has no valid host")
		}
	}
	if port == "" {
		return host, "", nil
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return "", "", errors.New("the URL's port is not a number from 1 to 65535, or @host is missing")
	}
	return host, strconv.FormatUint(n, 10), nil
}

func (e *Endpoint) parseQuery(query string) error {
	for parameter := range strings.SplitSeq(query, "&") {
		switch name, value, found := strings.Cut(parameter, "="); {
		case parameter == "":
		case !found || !word.MatchString(name):
			return errors.New("the URL has a malformed parameter: the only one is ?tls=MODE")
		case name != "tls" && e.Scheme == Kafka:
			if err := e.setSASL(name, unescape(value)); err != nil {
				return err
			}
		case name != "tls":
			return fmt.Errorf("the URL has the unknown parameter %q: the only one is ?tls=MODE", name)
		case e.TLS.Mode != "" && e.TLS.Mode != value:
			return errors.New("the URL's tls parameter contradicts the TLS mode set beside it: remove one")
		default:
			e.TLS.Mode = value
		}
	}
	return nil
}

// String returns the URL without its password and its Resource.
func (e Endpoint) String() string {
	u := url.URL{Scheme: e.Scheme, Host: e.Address, Path: e.Path}
	if e.User != "" {
		u.User = url.User(e.User)
	}
	if e.Database != "" {
		u.Path = "/" + e.Database
	}
	return u.String()
}
