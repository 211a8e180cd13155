package monitor

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"github.com/tailrace-io/tailrace/internal/app/config"
)

var safetyHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "no-referrer",
	"Cache-Control":                "no-store",
}

// guard admits those who have the token. With no token it admits those who call this machine by a loopback name, which
// a site that has pointed its own name at 127.0.0.1 does not. Other sites' pages are refused either way, since a browser
// sends them the token that it remembers.
func guard(token string, next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range safetyHeaders {
			w.Header().Set(name, value)
		}
		switch got := sha256.Sum256([]byte(presented(r))); {
		case fromAnotherSite(r):
			refuse(w, http.StatusForbidden, "requests from the pages of other sites are refused")
		case token == "" && !config.Loopback((&url.URL{Host: r.Host}).Hostname()):
			refuse(w, http.StatusForbidden, "without a token, the host must be localhost or a loopback address; set http.token to use another name")
		case token != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1:
			if r.URL.Path != statePath { // or else a browser would prompt at each of the page's polls, and hold them
				w.Header().Set("WWW-Authenticate", `Basic realm="Tailrace: any user name, and the token as the password"`)
			}
			refuse(w, http.StatusUnauthorized, "send the token as Authorization: Bearer TOKEN, or as the password of any user")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func presented(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	_, password, _ := r.BasicAuth()
	return password
}

// fromAnotherSite allows for a link that someone follows, such as one in an alert.
func fromAnotherSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "": // no browser, or one that says so only over HTTPS and on loopback
		origin := r.Header.Get("Origin")
		_, host, _ := strings.Cut(origin, "://")
		return origin != "" && host != r.Host
	}
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document" || r.URL.Path == "/wait"
}
