package elasticout

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/tailrace-io/tailrace/internal/base/awsauth"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

// AWS says how requests to Amazon's OpenSearch are signed. An empty Region is the environment's.
type AWS struct {
	Region string `json:"region,omitempty"`
}

// account signs requests in one of three ways: by a password, by an API key, or for AWS.
type account struct {
	password, key endpoint.Endpoint
	aws           *AWS

	mu          sync.Mutex
	credentials *aws.Config
}

func (s Spec) account() *account {
	a := &account{password: s.Endpoint, key: s.Endpoint, aws: s.AWS}
	a.key.Secret = s.APIKey
	return a
}

func (a *account) hasKey() bool { return a.key.Secret != endpoint.Secret{} }

func (a *account) validate() error {
	if user := a.password.User != ""; user && a.hasKey() || a.aws != nil && (user || a.hasKey()) {
		return errors.New("a user in the URL, api_key and aws are three ways to sign in: keep one")
	}
	return nil
}

func (a *account) sign(ctx context.Context, request *http.Request, body []byte) error {
	switch {
	case a.aws != nil:
		return a.signForAWS(ctx, request, body)
	case a.hasKey():
		key, err := a.key.Password()
		request.Header.Set("Authorization", "ApiKey "+key)
		return err
	case a.password.User != "":
		password, err := a.password.Password()
		request.SetBasicAuth(a.password.User, password)
		return err
	}
	return nil
}

func (a *account) signForAWS(ctx context.Context, request *http.Request, body []byte) error {
	found, err := a.loadAWS(ctx)
	if err != nil {
		return err
	}
	credentials, err := found.Credentials.Retrieve(ctx)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(body)
	hash := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", hash)
	return v4.NewSigner().SignHTTP(ctx, credentials, request, hash, "es", found.Region, time.Now())
}

func (a *account) loadAWS(ctx context.Context) (*aws.Config, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.credentials == nil {
		found, err := awsauth.Load(ctx, a.aws.Region)
		if err != nil {
			return nil, err
		}
		a.credentials = &found
	}
	return a.credentials, nil
}
