package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
)

// The SASL mechanisms.
const (
	Plain       = "plain"
	ScramSHA256 = "scram-sha-256"
	ScramSHA512 = "scram-sha-512"
	OAuthBearer = "oauthbearer"
	MSKIAM      = "aws-msk-iam"
)

var mechanisms = []string{Plain, ScramSHA256, ScramSHA512, OAuthBearer, MSKIAM}

func (e *Endpoint) parseKafka(addresses, path, query string) error {
	var brokers []string
	for address := range strings.SplitSeq(addresses, ",") {
		host, port, err := splitAddress(strings.TrimSpace(address))
		if err != nil {
			return fmt.Errorf("%w: write %s", err, examples[Kafka])
		}
		brokers = append(brokers, net.JoinHostPort(host, cmp.Or(port, "9092")))
	}
	e.Address = strings.Join(brokers, ",")
	if err := e.parseQuery(query); err != nil {
		return err
	}
	if e.SASL == "" && e.User != "" {
		e.SASL = Plain
	} else if e.SASL == MSKIAM { // which MSK offers only so
		e.TLS.Mode = cmp.Or(e.TLS.Mode, "verify")
	}
	switch {
	case path != "":
		return errors.New("the URL has a path: remove it, since topics are named beside the URL")
	case e.Preferred():
		return errors.New(`a Kafka listener either speaks TLS or does not, so the mode cannot be "preferred": use off, required or verify`)
	}
	return errors.Join(e.checkTLS(), e.checkSASL())
}

func (e *Endpoint) setSASL(name, value string) error {
	into := map[string]*string{"sasl": &e.SASL, "token_url": &e.TokenURL, "scope": &e.Scope, "region": &e.Region}[name]
	if into == nil {
		return fmt.Errorf("the URL has the unknown parameter %q: the only ones are tls, sasl, token_url, scope and region", name)
	}
	*into = value
	e.SASL = strings.ToLower(e.SASL)
	return nil
}

func (e *Endpoint) checkSASL() error {
	secret := e.Secret != Secret{}
	token, err := url.Parse(e.TokenURL)
	switch {
	case e.SASL != "" && !slices.Contains(mechanisms, e.SASL):
		return fmt.Errorf("the SASL mechanism is unknown: use one of %s", strings.Join(mechanisms, ", "))
	case e.SASL != OAuthBearer && e.TokenURL != "", e.TokenURL == "" && e.Scope != "":
		return errors.New("token_url needs sasl=oauthbearer, and scope needs token_url: add what is missing, or remove them")
	case e.SASL != MSKIAM && e.Region != "":
		return errors.New("region needs sasl=aws-msk-iam: add that, or remove it")
	case e.SASL == MSKIAM && (e.User != "" || secret):
		return errors.New("aws-msk-iam takes its credentials from the AWS environment: remove the user and the password")
	case e.TokenURL != "" && (err != nil || token.Host == "" || token.Scheme != HTTP && token.Scheme != HTTPS):
		return errors.New("token_url is not an HTTP URL: write it as in token_url=https://host/oauth/token")
	case e.SASL == OAuthBearer && e.TokenURL == "" && !secret:
		return errors.New("oauthbearer needs a token: give it as the password, or write kafka://client:secret@host:9092?sasl=oauthbearer&token_url=…")
	case e.SASL == MSKIAM, e.SASL == OAuthBearer && e.TokenURL == "":
	case e.User == "" && (e.SASL != "" || secret):
		return errors.New("SASL needs a user: write kafka://user:password@host:9092")
	}
	return nil
}
