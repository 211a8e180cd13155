package kafka

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

func TestMSKGetsASignedToken(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "s3cret", "AWS_EC2_METADATA_DISABLED": "true", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": t.TempDir() + "/none", "AWS_SHARED_CREDENTIALS_FILE": t.TempDir() + "/none", "AWS_REGION": "", "AWS_DEFAULT_REGION": "",
	} {
		t.Setenv(name, value)
	}
	start := func(query string) (string, error) {
		at, err := endpoint.Parse(tailrace.Server{URL: "kafka://127.0.0.1:9098?sasl=aws-msk-iam" + query}, endpoint.Kafka)
		if err != nil || at.TLS.Mode != "verify" {
			t.Fatal(at, err)
		}
		_, first, err := bearer{at}.Start(t.Context())
		return strings.TrimSuffix(strings.TrimPrefix(string(first), "n,,\x01auth=Bearer "), "\x01\x01"), err
	}
	if _, err := start(""); err == nil || !strings.Contains(err.Error(), "AWS_REGION") {
		t.Errorf("with no region: %v", err)
	}
	token, err := start("&region=eu-west-1")
	decoded, _ := base64.RawURLEncoding.DecodeString(token)
	signed, _ := url.Parse(string(decoded))
	if credential := signed.Query().Get("X-Amz-Credential"); err != nil || !strings.HasPrefix(credential, "AKIDEXAMPLE/") ||
		!strings.HasSuffix(credential, "/eu-west-1/kafka-cluster/aws4_request") {
		t.Errorf("the token stands for %s (%v)", decoded, err)
	}
}
