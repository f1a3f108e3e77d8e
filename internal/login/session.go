package login

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
)

// margin is how long before its end a token or a certificate is replaced.
const margin = 20 * time.Second

// Session is one sign-in.
type Session struct {
	Site         api.Login `json:"site"`
	IDToken      string    `json:"idToken"`
	RefreshToken string    `json:"refreshToken,omitempty"`
	Expires      time.Time `json:"expires"`
	// Server is the site's URL, and ServerAuthority its CA, unless the system trusts it.
	Server          string `json:"server"`
	ServerAuthority []byte `json:"serverAuthority,omitempty"`
}

// Certificate is one for a cluster, with its key.
type Certificate struct {
	Certificate string    `json:"certificate"`
	Key         string    `json:"key"`
	Expires     time.Time `json:"expires"`
}

// Keep is a directory, for its owner alone, with what a person has of one site.
type Keep string

// KeepFor returns that of the site at a URL.
func KeepFor(server string) (Keep, error) {
	home, err := os.UserHomeDir()
	return Keep(filepath.Join(home, ".muster", "logins", digest(strings.TrimSuffix(server, "/")))), err
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func (k Keep) session() string      { return filepath.Join(string(k), "session.json") }
func (k Keep) certificates() string { return filepath.Join(string(k), "certificates") }

// locked waits until no other process uses a directory. An issuer may end a session whose refresh token is used twice.
func locked(ctx context.Context, dir string, do func() error) error {
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		lock, err := durable.Lock(dir)
		if errors.Is(err, durable.ErrLocked) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		defer lock.Close()
		return true, do()
	})
}

func save[T any](path string, value *T) error {
	encoded, _ := json.Marshal(value)
	return durable.Write(path, encoded, 0o600)
}

// load returns nil for a file that is missing or damaged. All that is kept here can be had again.
func load[T any](path string) *T {
	value := new(T)
	if content, err := os.ReadFile(path); err != nil || json.Unmarshal(content, value) != nil {
		return nil
	}
	return value
}

// CheckClient refuses a site that names the client of another which the person is signed in to. It would get tokens that the other accepts.
func (k Keep) CheckClient(site api.Login, authority []byte) error {
	entries, _ := os.ReadDir(filepath.Dir(string(k))) // Before the first sign-in there is none.
	for _, entry := range entries {
		keep := Keep(filepath.Join(filepath.Dir(string(k)), entry.Name()))
		other := load[Session](keep.session())
		if keep == k || other == nil || other.Site.Issuer != site.Issuer || other.Site.ClientID != site.ClientID {
			continue
		}
		if len(authority) == 0 || !bytes.Equal(bytes.TrimSpace(authority), bytes.TrimSpace(other.ServerAuthority)) {
			return fmt.Errorf("this site names the OIDC client of %s, and so could act as you there. Check its URL, and have its operator register a client of its own. "+
				"If both are one site, first run `muster logout --context login@%s`", other.Server, strings.TrimPrefix(other.Server, "https://"))
		}
	}
	return nil
}

// Begin keeps a session in place of all that was there.
func (k Keep) Begin(ctx context.Context, session *Session) error {
	return locked(ctx, string(k), func() error { return errors.Join(os.RemoveAll(k.certificates()), save(k.session(), session)) })
}

// End forgets the session and the certificates, and reports whether there was one.
func (k Keep) End(ctx context.Context) (had bool, err error) {
	err = locked(ctx, string(k), func() error {
		if err = os.Remove(k.session()); errors.Is(err, fs.ErrNotExist) {
			err = nil
		} else {
			had = true
		}
		return errors.Join(err, os.RemoveAll(k.certificates()))
	})
	return had, err
}

// Session returns the session with an ID token that works, which it has the issuer renew if need be.
func (k Keep) Session(ctx context.Context) (session *Session, err error) {
	err = locked(ctx, string(k), func() error {
		switch session = load[Session](k.session()); {
		case session == nil:
			return errors.New("you are not signed in; run `muster login`")
		case time.Until(session.Expires) > margin, session.RefreshToken == "" && time.Until(session.Expires) > 0:
			return nil
		case session.RefreshToken == "":
			return errors.New("your sign-in has expired; run `muster login`")
		}
		issuer, err := Discover(ctx, session.Site)
		if err != nil {
			return err
		}
		token, err := issuer.config.TokenSource(issuer.using(ctx), &oauth2.Token{RefreshToken: session.RefreshToken}).Token()
		if err == nil {
			// The old refresh token may be spent now, whatever becomes of the ID token.
			session.RefreshToken = token.RefreshToken
			err = save(k.session(), session)
		}
		var renewed *Session
		if err == nil {
			renewed, err = issuer.sessionOf(ctx, token, "")
		}
		if err != nil {
			return fmt.Errorf("your sign-in cannot be renewed (%w); run `muster login`", explain(err))
		}
		session.IDToken, session.Expires = renewed.IDToken, renewed.Expires
		return save(k.session(), session)
	})
	return session, err
}

// Certificate returns the one that is kept under a name while that works, and otherwise keeps a new one.
func (k Keep) Certificate(ctx context.Context, name []string, issue func() (*Certificate, error)) (certificate *Certificate, err error) {
	path := filepath.Join(k.certificates(), digest(name...)+".json")
	err = locked(ctx, k.certificates(), func() error {
		if certificate = load[Certificate](path); certificate != nil && time.Until(certificate.Expires) > margin {
			return nil
		}
		if certificate, err = issue(); err != nil {
			return err
		}
		return save(path, certificate)
	})
	return certificate, err
}
