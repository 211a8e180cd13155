package elasticout

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

// The server signs again what has reached it, as AWS does.
func TestRequestsAreSignedForAWS(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "s3cret", "AWS_SESSION_TOKEN": "", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_PROFILE": "", "AWS_CONFIG_FILE": t.TempDir() + "/none", "AWS_SHARED_CREDENTIALS_FILE": t.TempDir() + "/none", "AWS_REGION": "eu-west-1",
	} {
		t.Setenv(name, value)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
		again, _ := http.NewRequestWithContext(r.Context(), r.Method, "http://"+r.Host+r.RequestURI, strings.NewReader(string(body)))
		for _, name := range []string{"Content-Type", "X-Amz-Content-Sha256"} {
			again.Header.Set(name, r.Header.Get(name))
		}
		credentials := aws.Credentials{AccessKeyID: "AKIDEXAMPLE", SecretAccessKey: "s3cret"}
		err := v4.NewSigner().SignHTTP(r.Context(), credentials, again, fmt.Sprintf("%x", sha256.Sum256(body)), "es", "eu-west-1", at)
		if err != nil || again.Header.Get("Authorization") != r.Header.Get("Authorization") {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	at, err := endpoint.Parse(tailrace.Server{URL: server.URL}, endpoint.HTTP)
	must(t, err)
	for region, denied := range map[string]bool{"": false, "us-east-1": true} {
		c, err := newClient(Spec{Endpoint: at, AWS: &AWS{Region: region}}, 1)
		must(t, err)
		if err := c.call(t.Context(), http.MethodPost, "/%C3%A9"+bulkPath, []byte("{}\n"), nil); Denied(err) != denied || !denied && err != nil {
			t.Errorf("the region %q gives %v", region, err)
		}
		c.Close()
	}
}
