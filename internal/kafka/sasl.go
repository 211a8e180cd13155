package kafka

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tailrace-io/tailrace/internal/base/awsauth"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

// mechanism returns how to sign in to a cluster, or nil.
func mechanism(e endpoint.Endpoint) (sasl.Mechanism, error) {
	password, err := e.Password()
	if err != nil {
		return nil, err
	}
	switch e.SASL {
	case endpoint.Plain:
		return plain.Mechanism{Username: e.User, Password: password}, nil
	case endpoint.ScramSHA256, endpoint.ScramSHA512:
		m, err := scram.Mechanism(map[string]scram.Algorithm{endpoint.ScramSHA256: scram.SHA256, endpoint.ScramSHA512: scram.SHA512}[e.SASL], e.User, password)
		if err != nil { // which would quote the password
			return nil, fmt.Errorf("the user or password of %s has a character that SCRAM forbids", e)
		}
		return m, nil
	case endpoint.OAuthBearer, endpoint.MSKIAM:
		return bearer{e}, nil
	}
	return nil, nil
}

// bearer is OAUTHBEARER, which kafka-go lacks. Each connection gets a new token.
type bearer struct{ endpoint.Endpoint }

func (bearer) Name() string { return "OAUTHBEARER" }

func (b bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := b.token(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("get a token: %w", err)
	}
	return b, []byte("n,,\x01auth=Bearer " + token + "\x01\x01"), nil
}

// Next is given nothing by a broker that has taken the token, and otherwise its reason.
func (bearer) Next(_ context.Context, challenge []byte) (done bool, _ []byte, _ error) {
	if len(challenge) > 0 {
		return false, nil, fmt.Errorf("%w: %.200s", kafkago.SASLAuthenticationFailed, challenge)
	}
	return true, nil, nil
}

func (b bearer) token(ctx context.Context) (string, error) {
	if b.SASL == endpoint.MSKIAM {
		account, err := awsauth.Load(ctx, b.Region)
		if err != nil {
			return "", err
		}
		token, _, err := signer.GenerateAuthTokenFromCredentialsProvider(ctx, account.Region, account.Credentials)
		return token, err
	}
	secret, err := b.Password()
	if err != nil || b.TokenURL == "" {
		return secret, err
	}
	client := clientcredentials.Config{ClientID: b.User, ClientSecret: secret, TokenURL: b.TokenURL, Scopes: strings.Fields(b.Scope)}
	token, err := client.Token(ctx)
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}
