package offsite

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/muster/muster/api"
)

// partSize is all that an upload holds in memory. S3 takes 10,000 parts, which makes 156 GiB.
const partSize = 16 << 20

// The names of a Login's parts, as keys of a Secret and as variables.
const (
	AccessKeyName    = "AWS_ACCESS_KEY_ID"
	SecretKeyName    = "AWS_SECRET_ACCESS_KEY"
	SessionTokenName = "AWS_SESSION_TOKEN"
)

// Login is all that an S3 client is given. It looks for no other credentials.
type Login struct {
	AccessKey, SecretKey, SessionToken string
	// Authority, as PEM, takes the place of the system's.
	Authority []byte
}

// LoginFrom leaves out the line end that a file made with echo has.
func LoginFrom(lookUp func(name string) string) (Login, error) {
	value := func(name string) string { return strings.TrimSpace(lookUp(name)) }
	login := Login{AccessKey: value(AccessKeyName), SecretKey: value(SecretKeyName), SessionToken: value(SessionTokenName)}
	if login.AccessKey == "" || login.SecretKey == "" {
		return Login{}, errors.New("S3 needs both " + AccessKeyName + " and " + SecretKeyName)
	}
	return login, nil
}

type bucket struct {
	client       *minio.Client
	transport    *http.Transport
	name, prefix string
	login        Login
}

func openBucket(spec api.SiteBackup, login Login) (*bucket, error) {
	endpoint, err := url.Parse(cmp.Or(spec.Endpoint, "https://s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	b := &bucket{login: login}
	b.name, b.prefix, _ = strings.Cut(strings.TrimPrefix(spec.To, "s3://"), "/")
	secure := endpoint.Scheme == "https"
	if b.transport, err = minio.DefaultTransport(secure); err != nil {
		return nil, err
	}
	if secure && len(login.Authority) > 0 {
		b.transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !b.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(login.Authority) {
			return nil, errors.New("the CA for S3 holds no certificate in PEM")
		}
	}
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(login.AccessKey, login.SecretKey, login.SessionToken),
		Secure: secure, Region: spec.Region, Transport: b.transport, MaxRetries: 3,
	})
	return b, err
}

func (b *bucket) put(ctx context.Context, name string, content io.Reader) error {
	// The parts of an upload that a crash cut off cost money until they are removed. A server that refuses this is no obstacle.
	_ = b.client.RemoveIncompleteUpload(ctx, b.name, path.Join(b.prefix, name))
	_, err := b.client.PutObject(ctx, b.name, path.Join(b.prefix, name), content, -1, minio.PutObjectOptions{PartSize: partSize})
	return b.explain(err)
}

func (b *bucket) get(ctx context.Context, name string) (io.ReadCloser, error) {
	content, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, path.Join(b.prefix, name), minio.GetObjectOptions{})
	return content, b.explain(err)
}

func (b *bucket) list(ctx context.Context, dir string) (names []string, err error) {
	prefix := strings.TrimPrefix(path.Join(b.prefix, dir)+"/", "/")
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, b.explain(object.Err)
		}
		names = append(names, path.Base(object.Key))
	}
	// The client ends a listing in silence when its context does, and a part must not pass for the whole.
	return names, ctx.Err()
}

func (b *bucket) remove(ctx context.Context, name string) error {
	return b.explain(b.client.RemoveObject(ctx, b.name, path.Join(b.prefix, name), minio.RemoveObjectOptions{}))
}

func (b *bucket) close() { b.transport.CloseIdleConnections() }

// explain bounds what the server said, and takes the login out of it: it goes into logs and status.
func (b *bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	said := err.Error()
	for _, secret := range []string{b.login.SecretKey, b.login.SessionToken, b.login.AccessKey} {
		if secret != "" {
			said = strings.ReplaceAll(said, secret, "…")
		}
	}
	said = fmt.Sprintf("%.400s", strings.TrimSuffix(strings.Join(strings.Fields(said), " "), "."))
	response, _ := errors.AsType[minio.ErrorResponse](err)
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case response.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case response.Code == minio.NoSuchBucket:
		return fmt.Errorf("%s has no bucket %q; make it, or correct the name", b.client.EndpointURL(), b.name)
	case response.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%s refused: %s; check the credentials, their rights and the region", b.client.EndpointURL(), said)
	case untrusted:
		return fmt.Errorf("%s; give the server's CA, as ca.crt beside the credentials or with --s3-ca", said)
	}
	return errors.New(said)
}
