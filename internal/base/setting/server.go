package setting

import (
	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

// WithServer adds the keys that say how to reach a server.
func (k Keys) WithServer(s *tailrace.Server) Keys {
	k["url"] = func(v Value) { s.URL, _ = v.Raw() }
	k["password_file"] = func(v Value) { s.PasswordFile = v.Path() }
	k["tls"] = func(v Value) { s.TLS = readTLS(v) }
	return k
}

func readTLS(v Value) (t tailrace.TLS) {
	mode := func(v Value) { t.Mode = v.OneOf("off", "preferred", "required", "verify_ca", "verify") }
	if !v.IsMapping() {
		mode(v)
		return t
	}
	v.Section(Keys{
		"mode":        mode,
		"ca_file":     func(v Value) { t.CAFile = v.Path() },
		"cert_file":   func(v Value) { t.CertFile = v.Path() },
		"key_file":    func(v Value) { t.KeyFile = v.Path() },
		"server_name": func(v Value) { t.ServerName = v.Text() },
	})
	return t
}

// Endpoint checks the server of a section, given its url. It returns the zero Endpoint after a problem.
func (v Value) Endpoint(s tailrace.Server, schemes ...string) endpoint.Endpoint {
	if _, ok := v.Raw(); !ok {
		return endpoint.Endpoint{}
	}
	e, err := endpoint.Parse(s, schemes...)
	v.Check(err)
	return e
}

// Secret reads a key or a token. Its variables are left for the process that uses it.
func (v Value) Secret() endpoint.Secret {
	text, ok := v.Raw()
	if !ok {
		return endpoint.Secret{}
	}
	secret, err := endpoint.ParseSecret(text)
	v.Check(err)
	return secret
}
