package httpout

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// signingKey returns nil where requests are not signed. Standard Webhooks gives a key as base64 behind a prefix, and any
// other secret is its own key.
func (c Spec) signingKey() ([]byte, error) {
	text, err := c.withSecret(c.SigningSecret).Password()
	encoded, standard := strings.CutPrefix(text, "whsec_")
	switch {
	case err != nil || text == "":
		return nil, err
	case !standard:
		return []byte(text), nil
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(key) == 0 {
		return nil, errors.New("the signing secret has no base64 after whsec_: copy all of it from the receiver")
	}
	return key, nil
}

// sign adds the headers of Standard Webhooks.
func sign(header http.Header, key []byte, id string, body []byte) {
	now, mac := strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, key)
	_, _ = fmt.Fprintf(mac, "%s.%s.%s", id, now, body) // it never fails
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", now)
	header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}
