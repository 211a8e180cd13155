package httpout

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
)

// waitedOut are the statuses below 500 that say nothing against a record.
var waitedOut = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired,
	http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusLocked, http.StatusTooEarly, http.StatusTooManyRequests,
}

// errOutstanding is what 409 means to a request whose Idempotency-Key the server has just had.
var errOutstanding = errors.New("it may still be at work on the same request's last attempt")

// judge returns an error if the request is to be sent again. Repeat says that an attempt at it has lately failed.
func (t *table) judge(deletes, repeat bool, response *http.Response, answer []byte) (refusal, _ error) {
	status, request := response.StatusCode, response.Request
	if status/100 == 2 || deletes && (status == http.StatusNotFound || status == http.StatusGone) {
		return nil, nil
	}
	err := fmt.Errorf("%s answered %s with %d %s%s", t.Endpoint, request.Method, status, http.StatusText(status), t.excerpt(answer, request.Header))
	switch pause, asked := retryAfter(response.Header); {
	case asked:
		return nil, &deliver.Later{Err: err, After: pause}
	case status == http.StatusConflict && repeat:
		return nil, fmt.Errorf("%w; %w", err, errOutstanding)
	case status/100 == 3:
		return nil, fmt.Errorf("%w; only a 307 or 308 within the server is followed, so put the final address in url", err)
	case status/100 != 4 && status != http.StatusNotImplemented, slices.Contains(waitedOut, status):
		return nil, err
	}
	return err, nil
}

// excerpt returns the start of an answer, without the secrets that it may repeat.
func (t *table) excerpt(answer []byte, header http.Header) string {
	text := string(bytes.TrimSpace(answer))
	var secrets []string
	for _, e := range t.Endpoints() {
		if secret, _ := e.Password(); e.Secret.Handle+e.Secret.File+e.Secret.InURL != "" || strings.Contains(e.Secret.Reference, "${") {
			secrets = append(append(secrets, secret), strings.Fields(secret)...)
		}
	}
	for _, reference := range variable.FindAllString(t.Endpoint.Resource, -1) {
		secret, _ := endpoint.Expand(reference)
		secrets = append(secrets, secret)
	}
	for _, secret := range append(secrets, strings.TrimPrefix(header.Get("Authorization"), "Basic ")) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "…")
		}
	}
	if text == "" {
		return ""
	}
	return fmt.Sprintf(": %.200q", text)
}

// retryAfter reads a number of seconds, or a time by the server's own clock.
func retryAfter(header http.Header) (time.Duration, bool) {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(text)
	now, unknown := http.ParseTime(header.Get("Date"))
	if unknown != nil {
		now = time.Now()
	}
	return at.Sub(now), err == nil
}
