package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster/muster/api"
)

// Check verifies, over the whole store, that no host or address has two owners.
func (c *Client) Check(ctx context.Context) (api.CheckResult, error) {
	return decode[api.CheckResult](ctx, c.action(http.MethodGet, "check"))
}

// HasFile reports whether the manager holds the release file with this digest.
func (c *Client) HasFile(ctx context.Context, digest string) (bool, error) {
	err := c.action(http.MethodHead, "files", digest).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// PutFile uploads a release file. The manager keeps it only if the content matches the digest.
func (c *Client) PutFile(ctx context.Context, digest string, content io.Reader) error {
	return c.action(http.MethodPut, "files", digest).Body(content).Do(ctx).Error()
}

// EnsureFile uploads the file at path, unless the manager holds one with its digest. It calls begin before an upload.
func (c *Client) EnsureFile(ctx context.Context, digest, path string, begin func()) error {
	// A refusal of HEAD has no body. The upload's says why.
	if held, _ := c.HasFile(ctx, digest); held {
		return nil
	}
	content, err := os.Open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	begin()
	if err := c.PutFile(ctx, digest, content); err != nil {
		return fmt.Errorf("uploading %s: %w", path, err)
	}
	return nil
}

// Backup returns a backup of the site's store. The caller must close it.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return c.action(http.MethodGet, "backup").Stream(ctx)
}

// NewestBackup returns when the newest backup that the answering manager keeps was taken, or the zero time.
func (c *Client) NewestBackup(ctx context.Context) (time.Time, error) {
	return decode[time.Time](ctx, c.action(http.MethodGet, "backup", "newest"))
}

// ReviewRestore returns how a restored site differs from what its hosts hold.
func (c *Client) ReviewRestore(ctx context.Context) (api.Review, error) {
	return decode[api.Review](ctx, c.action(http.MethodGet, "restore"))
}

// ResumeRestore ends a restored site's freeze. What still differs stays held.
func (c *Client) ResumeRestore(ctx context.Context) (api.Review, error) {
	return decode[api.Review](ctx, c.action(http.MethodPost, "restore", "resume"))
}

// AcceptCluster takes a changed cluster's hosts into the store, and lets them have the store's plans.
func (c *Client) AcceptCluster(ctx context.Context, namespace, name string) error {
	return c.action(http.MethodPost, "restore", "namespaces", namespace, "clusters", name).Do(ctx).Error()
}

// AcceptHost gives the operator's word that a host which has not reported holds nothing but what the store says.
func (c *Client) AcceptHost(ctx context.Context, name string) error {
	return c.action(http.MethodPost, "restore", "hosts", name).Do(ctx).Error()
}

// SiteCA returns the site's CA, and what its rotation waits for.
func (c *Client) SiteCA(ctx context.Context) (api.SiteCA, error) {
	return decode[api.SiteCA](ctx, c.action(http.MethodGet, "site", "ca"))
}

// RotateSiteCA starts to replace the site's CA, unless that is under way.
func (c *Client) RotateSiteCA(ctx context.Context, request api.SiteRotationRequest) (api.SiteRotation, error) {
	return post[api.SiteRotation](ctx, c.action(http.MethodPost, "site", "ca", "rotate"), request)
}

// FinishSiteCA lets the rotation end the previous CA's certificates: once it waits for nothing else or, with force, now.
func (c *Client) FinishSiteCA(ctx context.Context, force bool) error {
	_, err := post[struct{}](ctx, c.action(http.MethodPost, "site", "ca", "finish"), api.SiteRotationRequest{Force: force})
	return err
}

// RevokeAdminCertificates ends every administrator's certificate that has been issued, the caller's included.
func (c *Client) RevokeAdminCertificates(ctx context.Context, request api.SiteRotationRequest) (api.SiteRotation, error) {
	return post[api.SiteRotation](ctx, c.action(http.MethodPost, "site", "admins", "revoke"), request)
}

// EnvoyCredential has the site's CA sign a key that is good for reading xDS alone. The answer names no server.
func (c *Client) EnvoyCredential(ctx context.Context, request api.CredentialRequest) (api.Credential, error) {
	return post[api.Credential](ctx, c.action(http.MethodPost, "xds", "credential"), request)
}

// RevokeEnvoyCertificates ends every certificate that has been issued for xDS.
func (c *Client) RevokeEnvoyCertificates(ctx context.Context) error {
	return c.action(http.MethodPost, "site", "envoys", "revoke").Do(ctx).Error()
}

// RotateEncryptionKey starts to replace the site's encryption key, unless that is under way. EncryptionKey tells the rest.
func (c *Client) RotateEncryptionKey(ctx context.Context, request api.EncryptionKeyRequest) (api.EncryptionKeyStatus, error) {
	return post[api.EncryptionKeyStatus](ctx, c.action(http.MethodPost, "encryption-key"), request)
}

// EncryptionKey says which encryption key the site uses, and what its replacement waits for.
func (c *Client) EncryptionKey(ctx context.Context) (api.EncryptionKeyStatus, error) {
	return decode[api.EncryptionKeyStatus](ctx, c.action(http.MethodGet, "encryption-key"))
}
