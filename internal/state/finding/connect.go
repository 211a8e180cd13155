package finding

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/mysql/mysqlconn"
)

// CheckPassword is the remedy for an account that is turned down.
const CheckPassword = "check the user and the password; in a URL, a password with % in it is safest as ${VAR} or in a password_file"

// The remedies for the errors with which servers turn a session down, by number.
var (
	mysqlRefusals = map[int]string{
		1040: "close some sessions, or run SET GLOBAL max_connections higher",
		1045: CheckPassword + ". An account with REQUIRE SSL is also refused in this way where TLS is off: add ?tls=verify",
		1129: "run TRUNCATE TABLE performance_schema.host_cache on the server",
		1130: "create the account for this host, as in CREATE USER 'repl'@'%' IDENTIFIED BY '…'",
		1226: "raise the account's limit with ALTER USER … WITH MAX_USER_CONNECTIONS 0",
		1698: CheckPassword,
		1820: "give the account a new password with ALTER USER … IDENTIFIED BY '…'",
		1862: "give the account a new password with ALTER USER … IDENTIFIED BY '…'",
		3118: "run ALTER USER … ACCOUNT UNLOCK",
		3159: "add ?tls=verify to the URL, or ?tls=required to accept any certificate",
		4151: "run ALTER USER … ACCOUNT UNLOCK",
	}
	clickHouseRefusals = map[int]string{
		81:  "leave the database out of the URL: tables keep the names of their databases, which routes can change",
		164: "the user's profile is read-only; run ALTER USER … SETTINGS readonly = 0, or name another user",
		192: CheckPassword,
		194: CheckPassword,
		452: "the user's profile has a constraint on a setting that Tailrace needs; lift it, or name another user",
		497: "run the GRANT that the message names",
		516: CheckPassword,
	}
)

// Unreachable reports why there is no session with a server.
func (p *Part) Unreachable(at endpoint.Endpoint, err error) {
	p.Problem("%v; %s", err, Remedy(at, err))
}

// Remedy says what to do about a server that cannot be reached.
func Remedy(at endpoint.Endpoint, err error) string {
	if remedy := mysqlRefusals[mysqlconn.Code(err)] + clickHouseRefusals[chconn.Code(err)]; remedy != "" {
		return remedy
	}
	port := "the server's port"
	switch {
	case at.Scheme == endpoint.MySQL:
		port = "MySQL's port, which is usually 3306"
	case at.Scheme == endpoint.ClickHouse:
		port = "ClickHouse's native port, which is usually 9000, or 9440 with ?tls=verify"
	case at.Scheme == endpoint.Kafka:
		port = "a Kafka listener's port, which is usually 9092, with the TLS and SASL that it wants"
	case at.IsHTTP():
		port = "the server's HTTP port, with https:// where it speaks TLS"
	}
	_, unreadable := at.TLSConfig()
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case is[*fs.PathError](err) || unreadable != nil:
		return "correct the path, or the file and its permissions"
	case is[*net.DNSError](err):
		return "correct the host's name in the URL"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing listens there: start the server, or give its host and " + port
	case op != nil && op.Op == "dial":
		return "check the host and the port, and that firewalls (on RDS, the security group) let this machine through"
	case is[*tls.CertificateVerificationError](err) || strings.Contains(err.Error(), "x509: "):
		return "name the authority that signed the server's certificate with tls: {ca_file: …}, and the name in it with " +
			"server_name; ?tls=required accepts any certificate"
	case is[tls.RecordHeaderError](err) || strings.Contains(err.Error(), "does not support TLS"):
		return "the server offers no TLS on this port: turn it on there, or remove tls here"
	case errors.Is(err, mysqlconn.ErrClearPassword):
		return "turn TLS on at the server, and add ?tls=verify to the URL, or ?tls=required to accept any certificate"
	case at.Preferred() && strings.Contains(err.Error(), "tls: "):
		return "the server offers TLS, but no session could be agreed: mend its TLS, give tls: {cert_file: …, key_file: …} if it " +
			"wants a client certificate, or add ?tls=off to the URL to go unencrypted"
	case op != nil && op.Op == "remote error":
		return "the server turned the TLS session down: if it wants a client certificate, give tls: {cert_file: …, key_file: …}"
	case mysqlconn.Code(err) != 0 || chconn.Code(err) != 0:
		return "check the account on the server"
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed):
		return "the port is open but silent: check that the server is well, and that this is " + port
	}
	return "check that this is " + port
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Brokers describes a Kafka cluster, or returns nil. It reports brokers that cannot be reached as a table's problem: they
// refuse a first start, and do not hold up the rest of a pipeline that resumes.
func (p *Part) Brokers(ctx context.Context, at endpoint.Endpoint) *kafka.Cluster {
	cluster, err := kafka.Describe(ctx, at, Patience)
	switch {
	case kafka.Refused(err):
		p.Add(Problem, "brokers", "%v; %s; and check that the listener wants SASL, with the mechanism that ?sasl= names", err, CheckPassword)
	case err != nil:
		p.Add(Problem, "brokers", "%v; %s", err, Remedy(at, err))
	default:
		p.Summary = "Kafka at " + at.Address
	}
	return cluster
}

// Registry reports one of schemas that cannot be used, as [Part.Brokers] does. There may be none.
func (p *Part) Registry(ctx context.Context, r kafka.Registry) {
	if r.Scheme == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	if err := r.Ping(ctx); err != nil {
		p.Add(Problem, "registry", "%v", err)
	}
}
