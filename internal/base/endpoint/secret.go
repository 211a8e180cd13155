package endpoint

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Secret says where a password is to be found, and never holds it. At most one field is set.
type Secret struct {
	// Reference expands to the password.
	Reference string `json:"reference,omitempty"`
	// InURL expands to a URL, or a part of one, that has the password.
	InURL string `json:"in_url,omitempty"`
	File  string `json:"file,omitempty"`
	// Handle stands for a literal password, in the process that parsed it.
	Handle string `json:"handle,omitempty"`
}

// handles and literals map literal passwords to their handles and back.
var handles, literals sync.Map

func literalSecret(password string) Secret {
	if password == "" {
		return Secret{}
	}
	stored, _ := handles.LoadOrStore(password, rand.Text())
	handle, _ := stored.(string)
	literals.Store(handle, password)
	return Secret{Handle: handle}
}

// newSecret keeps a password as a reference wherever all of it came from variables.
func newSecret(password span) Secret {
	var s Secret
	for _, p := range password {
		switch {
		case p.text == "" && (p.variable == "" || p.partial):
		case p.variable == "":
			return literalSecret(password.decode())
		case p.partial:
			s.InURL += "${" + p.variable + "}"
		case p.optional:
			s.Reference += "${" + p.variable + ":-}"
		default:
			s.Reference += "${" + p.variable + "}"
		}
	}
	if found, err := (Endpoint{Secret: s}).Password(); err != nil || found != password.decode() {
		return literalSecret(password.decode())
	}
	return s
}

// Password returns the password, read from the environment or the files of this process.
func (e Endpoint) Password() (string, error) {
	switch s := e.Secret; {
	case s.Handle != "":
		stored, _ := literals.Load(s.Handle)
		password, ok := stored.(string)
		if !ok {
			return "", e.Portable()
		}
		return password, nil
	case s.File != "":
		password, err := readPassword(s.File)
		if err != nil {
			return "", fmt.Errorf("read the password_file of %s: %w", e, err)
		}
		return password, nil
	default:
		text, err := Expand(s.Reference + s.InURL)
		if err != nil {
			return "", fmt.Errorf("read the password of %s: %w", e, err)
		}
		if s.InURL != "" {
			return passwordIn(text), nil
		}
		return text, nil
	}
}

// Portable returns an error if no other process can resolve the password.
func (e Endpoint) Portable() error {
	if e.Secret.Handle == "" {
		return nil
	}
	return fmt.Errorf("the password of %s is written out, and passwords are never sent to workers: "+
		"write ${VAR} in its place and set that variable here and on every worker, or use password_file", e)
}

// ParseSecret takes a secret that stands by itself. It stays a reference if all of it comes from variables.
func ParseSecret(text string) (Secret, error) {
	pieces, err := expand(text)
	switch {
	case err != nil:
		return Secret{}, err
	case join(pieces) == "":
		return Secret{}, errors.New("the secret is empty: give it, as in '${SECRET}'")
	case slices.ContainsFunc(pieces, func(p piece) bool { return p.variable == "" && p.text != "" }):
		return literalSecret(join(pieces)), nil
	}
	return newSecret(pieces), nil
}

// Literal keeps a secret that is written out within this process.
func Literal(text string) Secret { return literalSecret(text) }
